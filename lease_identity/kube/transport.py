"""The `kubernetes` package's HTTP client, over a session that does no more than it is asked."""

import copy
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, cast

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from lease_identity.core.text import printable
from lease_identity.kube.errors import ApiError
from lease_identity.kube.failures import describe
from lease_identity.kube.login.credentials import Credentials

# Under the apiserver's 90 s, so that it never closes a socket as we reuse it.
IDLE_SOCKET_LIFETIME = 60.0

# The client's default of five minutes would cut a watch short.
_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)

# Made once: each new one reads the system's CAs, which would stall the event loop.
_BLANK_CLIENT = RESTClientObject(Configuration())


class Transport:
    """Sockets are made on first use, in the event loop of that use."""

    def __init__(
        self, proxy: URL | None, headers: list[tuple[str, str]], size: int, dns_lifetime: float
    ) -> None:
        self._session = _Session(proxy, headers, size, dns_lifetime)
        self._client = copy.copy(_BLANK_CLIENT)
        # Its own session looks up netrc and proxies for each request, and follows redirects.
        self._client.pool_manager = cast(aiohttp.ClientSession, self._session)

    async def send(
        self, method: str, url: URL, body: dict[str, Any] | None, credentials: Credentials
    ) -> aiohttp.ClientResponse:
        headers = {"Authorization": credentials.authorization} if credentials.authorization else {}
        # The client has no argument for it, and does not yield before the session reads it.
        self._session.tls = credentials.tls
        request: Callable[..., Awaitable[Any]] = self._client.request
        reply = await request(method, url, headers, body, _request_timeout=_NO_TIMEOUT)
        return cast(aiohttp.ClientResponse, reply.response)

    def drop_idle_sockets(self) -> None:
        self._session.drop_idle_sockets()

    async def close(self) -> None:
        await self._client.close()


class _Session:
    tls: ssl.SSLContext

    def __init__(
        self, proxy: URL | None, headers: list[tuple[str, str]], size: int, dns_lifetime: float
    ) -> None:
        self._socks = proxy if proxy and proxy.scheme == "socks5" else None
        self._http_proxy = None if self._socks else proxy
        self._headers = headers
        self._options: dict[str, Any] = {
            "limit": size,
            "keepalive_timeout": IDLE_SOCKET_LIFETIME,
            "ttl_dns_cache": dns_lifetime,
        }
        self._session: aiohttp.ClientSession | None = None
        self._closed = False

    async def request(self, **arguments: Any) -> aiohttp.ClientResponse:
        if self._closed:
            raise ApiError("the connection is closed")
        self._session = self._session or self._open()
        # The pool is keyed by SSLContext, so a new certificate or CA gets new sockets.
        return await self._session.request(
            **arguments, ssl=self.tls, proxy=self._http_proxy, allow_redirects=False
        )

    def drop_idle_sockets(self) -> None:
        if self._session and self._session.connector:
            # aiohttp has no public call for this. Abort, as a half-open peer ends no TLS shutdown.
            for idle in self._session.connector._conns.values():
                for protocol, _ in idle:
                    protocol.abort()

    async def close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        connector: aiohttp.TCPConnector
        if socks := self._socks:
            from aiohttp_socks import ProxyConnector

            connector = ProxyConnector(
                socks.raw_host or "",
                socks.port or 1080,
                username=socks.user,
                password=socks.password,
                rdns=True,
                **self._options,
            )
        else:
            connector = aiohttp.TCPConnector(**self._options)
        return aiohttp.ClientSession(
            connector=connector,
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_fail_in_words,),
            read_bufsize=2**21,  # A watch event is one line, and a Lease may take 1.5 MB.
        )


async def _fail_in_words(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """As a middleware, this also keeps aiohttp from repeating a write whose reply was lost."""
    try:
        return await send(request)
    except Exception as failure:
        if type(failure).__module__.startswith("aiohttp_socks"):
            raise ApiError(_describe_socks(failure)) from None
        if isinstance(failure, aiohttp.ClientError | OSError | UnicodeError):
            raise ApiError(describe(failure)) from None
        raise


def _describe_socks(failure: BaseException) -> str:
    words = printable(str(failure))
    while failure.__cause__:
        failure = failure.__cause__
    if isinstance(failure, OSError):
        return f"cannot reach the proxy: {describe(failure)}"
    return f"the proxy answered: {words}"
