"""An aiohttp session that presents one set of credentials, and leaves them in no error."""

import asyncio
import socket
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from lease_identity.core.errors import hiding_causes
from lease_identity.kube.addresses import RotatingResolver
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.failures import describe
from lease_identity.kube.login.credentials import Credentials
from lease_identity.kube.threads import call_in_thread, latch, run_loop

# Under the apiserver's 90 s, so that it never closes a socket just as we reuse it.
_IDLE_SOCKET_LIFETIME = 60.0


class _Resolver(aiohttp.ThreadedResolver):
    """For readers, which run on the program's event loop."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        async def look_up() -> list[ResolveResult]:
            return await aiohttp.ThreadedResolver().resolve(host, port, family)

        try:
            return await super().resolve(host, port, family)
        except RuntimeError:  # That loop's executor refuses work once the main thread has returned.
            found: Future[list[ResolveResult]] = latch()
            call_in_thread("look-up", lambda: run_loop(look_up), found)
            return await asyncio.wrap_future(found)


def open_session(
    cluster: Cluster,
    credentials: Credentials,
    sockets: int,
    failures: int = 0,
    middlewares: Sequence[aiohttp.ClientMiddlewareType] = (),
) -> aiohttp.ClientSession:
    """A request that gets no reply raises `ApiError`. The caller sets the deadlines.

    `failures` is how many sessions before this one have failed. Each moves it to another address.
    """
    origin = URL(cluster.server).origin()

    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if credentials.authorization and request.url.origin() == origin:  # kopf follows redirects.
            request.headers["Authorization"] = credentials.authorization
        with hiding_causes():
            try:
                return await send(request)
            except Exception as failure:
                # An error of our own also keeps aiohttp from repeating a write that got no reply.
                raise ApiError(cluster.login.redact(describe(failure))) from None
            finally:
                # The response refers to these headers, and aiohttp's errors print them.
                request.headers.popall("Authorization", None)
                request.headers.popall("Proxy-Authorization", None)

    options: dict[str, Any] = {
        "ssl": credentials.tls,
        "limit": sockets,
        "keepalive_timeout": _IDLE_SOCKET_LIFETIME,
        "ttl_dns_cache": cluster.dns_lifetime,
    }
    connector: aiohttp.TCPConnector
    proxy = cluster.proxy
    if proxy and proxy.scheme == "socks5":
        from aiohttp_socks import ProxyConnector

        address = proxy.raw_host or "", proxy.port or 1080
        connector = ProxyConnector(
            *address, username=proxy.user, password=proxy.password, rdns=True, **options
        )
        proxy = None
    else:
        resolver = RotatingResolver(_Resolver(), failures)
        connector = aiohttp.TCPConnector(resolver=resolver, **options)
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        headers=cluster.headers,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(*middlewares, authorize),
        timeout=aiohttp.ClientTimeout(),  # The default of five minutes would cut a watch short.
        read_bufsize=2**21,  # A watch event is one line, and a Lease may take 1.5 MB.
    )
