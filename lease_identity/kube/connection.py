"""Requests to the API server, with credentials that may change at any time."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, describe
from lease_identity.kube.login.credentials import Credentials
from lease_identity.lease.lease import Json
from lease_identity.runtime.text import hiding_causes
from lease_identity.runtime.threads import call_in_thread, latch, run_loop

# Under the apiserver's 90 s, so that it never closes a socket just as we reuse it.
_IDLE_SOCKET_LIFETIME = 60.0


@dataclass
class _Pool:
    credentials: Credentials
    session: aiohttp.ClientSession
    requests: int = 0  # In flight.


class Connection:
    """A pool of sockets, bound to the event loop that first uses it."""

    def __init__(self, cluster: Cluster, *, pool_size: int = 1) -> None:
        self._cluster = cluster
        self._pool_size = pool_size
        self._pool: _Pool | None = None
        self._failures = 0
        self._closed = False

    def request(
        self, method: str, path: str, body: Json | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """`path` includes its query, already encoded."""
        url = URL(self._cluster.server + path, encoded=True)
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else None
        return self.sending(
            lambda session: session.request(
                method, url, json=body, headers=headers, allow_redirects=False
            )
        )

    @contextlib.asynccontextmanager
    async def sending(
        self, send: Callable[[aiohttp.ClientSession], Awaitable[aiohttp.ClientResponse]]
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Give the response as soon as its headers have arrived, whatever its status is.

        There is no timeout. There is one retry after a 401, if the credentials have changed.
        Raises ApiError if no reply came.
        """
        login = self._cluster.login
        credentials = await login.current()
        for may_retry in (True, False):
            pool = await self._take_pool(credentials)
            try:
                async with await send(pool.session) as response:
                    if may_retry and response.status == HTTPStatus.UNAUTHORIZED:
                        credentials = await login.after_refusal(credentials)
                        if credentials != pool.credentials:
                            continue
                    yield response
                    return
            finally:
                pool.requests -= 1
                await self._close_if_unused(pool)

    async def reset(self) -> None:
        """Use new sockets from now on. Requests in flight go on."""
        old, self._pool = self._pool, None
        await self._close_if_unused(old)

    async def reconnect(self) -> None:
        """Leave a server that has failed. The idle sockets may lead to it too, or be half-open."""
        if self._pool is not None:  # Requests that fail together count as one failure.
            self._failures += 1
        await self.reset()

    async def close(self) -> None:
        self._closed = True
        await self.reset()

    async def _take_pool(self, credentials: Credentials) -> _Pool:
        while self._pool is not None and self._pool.credentials != credentials:
            await self.reset()
        if self._closed:
            raise ApiError("the connection is closed")
        if self._pool is None:
            session = open_session(self._cluster, credentials, self._pool_size, self._failures)
            self._pool = _Pool(credentials, session)
        self._pool.requests += 1
        return self._pool

    async def _close_if_unused(self, pool: _Pool | None) -> None:
        if pool is not None and pool is not self._pool and not pool.requests:
            await pool.session.close()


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


class RotatingResolver(AbstractResolver):
    """aiohttp uses the first address that accepts a connection, however badly it then answers."""

    def __init__(self, resolver: AbstractResolver, failures: int) -> None:
        self._resolver = resolver
        self._failures = failures

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await self._resolver.resolve(host, port, family)
        if not (found and self._failures):
            return found
        # Sorted, or a DNS server that rotates its answers too could undo each of our turns.
        found = sorted(found, key=lambda address: address["host"])
        first = self._failures % len(found)
        return found[first:] + found[:first]

    async def close(self) -> None:
        await self._resolver.close()
