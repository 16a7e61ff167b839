"""The watch of those who only read, and so need not load kopf."""

import contextlib
from http import HTTPStatus

from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import sleep_until
from lease_identity.loops.viewer import Viewer
from lease_identity.loops.watcher import RECONNECT_INTERVALS, Watcher


class PlainWatcher(Watcher):
    def __init__(self, viewer: Viewer, leases: LeaseClient) -> None:
        super().__init__(viewer)
        self._leases = leases

    async def close(self) -> None:
        await self._leases.api.close()

    async def follow(self) -> None:
        version = await self.start_version()
        while True:
            next_at = monotonic() + RECONNECT_INTERVALS * self.scope.renew_interval
            try:
                events = await self._leases.watch(self.scope.selector, version)
                self.opened()
                async with contextlib.aclosing(events):
                    async for event in events:
                        version = event.version
                        if event.lease is not None:
                            self.deliver(event.lease, event.deleted)
            except ApiError as error:
                if error.status == HTTPStatus.GONE:
                    return
                next_at = max(next_at, monotonic() + self.trouble.failed(error))
            await sleep_until(next_at)
