"""Calls of the `kubernetes` package, with our login and sockets, failing with `ApiError`.

Importing that package takes a second and 20 MB, so import this module only if it is needed.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from lease_identity.kube.api import Api
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster

# One of the package's `..._without_preload_content` methods, with its arguments.
Call = Callable[[], Awaitable[aiohttp.ClientResponse]]


class _OurSession(RESTClientObject):
    _session: aiohttp.ClientSession

    def use(self, session: aiohttp.ClientSession) -> None:
        self._session, self.pool_manager = session, None

    def _create_pool_manager(self) -> aiohttp.ClientSession:
        return self._session


class TypedApi(Api):
    def __init__(self, cluster: Cluster, deadline: float, pool_size: int = 1) -> None:
        super().__init__(cluster, deadline, pool_size)
        self.client = ApiClient(configuration := Configuration(host=cluster.server))
        self.client.user_agent = dict(cluster.headers)["User-Agent"]
        self.client.rest_client = self._rest = _OurSession(configuration)

    @contextlib.asynccontextmanager
    async def reply_to(
        self, call: Call, method: str = "GET", extra_seconds: float = 0
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The successful reply, for the block to read. The deadline covers the block too."""

        async def send(session: aiohttp.ClientSession) -> aiohttp.ClientResponse:
            self._rest.use(session)
            return await call()

        async with self.reconnecting_on_failure(method), self._bounded(extra_seconds):
            sent_at = monotonic()
            async with self.sending(send) as response:
                await self._check(response, sent_at)
                yield response
