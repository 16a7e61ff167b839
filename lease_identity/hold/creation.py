"""Creating a holder's Lease, and what the release must know about that."""

import asyncio
from http import HTTPStatus

from lease_identity.core.lease import Json
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.manager.runnable import log


class Creation:
    """A POST that lands after the release would leave a Lease behind. So we keep track of it."""

    def __init__(self, leases: LeaseClient) -> None:
        self.task: asyncio.Task[Json] | None = None  # The last try, which may be in progress.
        self.may_still_land = False  # A POST got no answer.
        self._leases = leases

    async def create(self, body: Json) -> Json:
        """It goes on if the caller is cancelled, so that the release can wait for it."""
        self.task = asyncio.create_task(self._create_with_namespace(body))
        # If nothing awaits it any more, asyncio would log its error.
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self.task)

    async def _create_with_namespace(self, body: Json) -> Json:
        try:
            return await self._post(body)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        await self._leases.create_namespace()
        log.info("created the namespace %s", self._leases.namespace, extra={"event": "namespace"})
        return await self._post(body)

    async def _post(self, body: Json) -> Json:
        try:
            return await self._leases.create(body)
        except ApiError as error:
            self.may_still_land |= error.status in (None, HTTPStatus.GATEWAY_TIMEOUT)
            raise
