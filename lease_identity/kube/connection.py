"""Requests to the API server, with credentials that may change at any time."""

from typing import Any

import aiohttp
from yarl import URL

from lease_identity.kube.cluster import Cluster


class Connection:
    """One pool of sockets, bound to the event loop that first uses it."""

    def __init__(self, cluster: Cluster, *, pool_size: int = 1) -> None:
        self._cluster = cluster
        self._transport = cluster.new_transport(pool_size)

    async def open(
        self, method: str, path: str, body: dict[str, Any] | None = None
    ) -> aiohttp.ClientResponse:
        """Return once the headers are in, whatever the status; the caller reads and releases.

        `path` includes its query, already encoded. There is no timeout, and no retry but one
        after a 401 where the credentials have changed. Raises ApiError where no reply came.
        """
        url = URL(self._cluster.server + path, encoded=True)
        login = self._cluster.login
        credentials = await login.current()
        response = await self._transport.send(method, url, body, credentials)
        if response.status != 401:
            return response
        try:
            fresh = await login.after_refusal(credentials)
        except BaseException:
            response.close()
            raise
        if fresh == credentials:
            return response
        response.release()
        return await self._transport.send(method, url, body, fresh)

    async def reset(self) -> None:
        """Drop the idle sockets, which may be half-open. Requests in flight go on."""
        self._transport.drop_idle_sockets()

    async def close(self) -> None:
        await self._transport.close()
