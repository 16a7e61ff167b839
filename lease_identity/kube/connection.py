"""Requests to the API server, with credentials that may change at any time."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
from yarl import URL

from lease_identity.core.lease import Json
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.credentials import Credentials
from lease_identity.kube.session import open_session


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
