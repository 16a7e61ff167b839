"""Keeps one watch feeding the view, and replaces it when it ends or goes deaf."""

import abc
import asyncio
import math

from lease_identity.core.lease import Lease
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.loops.loop import Loop, log, sleep_until
from lease_identity.loops.trouble import Trouble
from lease_identity.loops.viewer import Viewer

_DEAF_INTERVALS = 1.5
_PROVEN_INTERVALS = 3  # Long enough for a LIST to show what a quiet watch has missed.
RECONNECT_INTERVALS = 0.5
_STARTING_SECONDS = 5.0  # kopf is imported, and reads the discovery documents, before it watches.


class Watcher(Loop):
    name = "watch"

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.scope = viewer.scope
        self.trouble = Trouble("watch the Leases", self.scope.renew_interval)
        self._viewer = viewer
        self._version = 0  # The watch has delivered all up to this one.
        self._opened_at = -math.inf

    @abc.abstractmethod
    async def follow(self) -> None:
        """Watch from `start_version()` on, and `deliver` each event, for as long as that works."""

    async def start_version(self) -> int:
        self._version = await self._viewer.version_to_watch_from()
        return self._version

    def opened(self) -> None:
        """That alone ends no trouble: the first event may be an error, or never come."""
        self._opened_at = monotonic()

    def deliver(self, lease: Lease, deleted: bool) -> None:
        self.trouble.succeeded()
        self._version = max(self._version, lease.version)
        self._viewer.note_event(lease, deleted)

    async def run(self) -> None:
        while True:
            began_at = self.turn()
            self._version, self._opened_at = 0, -math.inf
            async with asyncio.TaskGroup() as group:
                ends = (self.follow(), self._deafness(), self._restoration())
                tasks = [group.create_task(end) for end in ends]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
            await sleep_until(began_at + RECONNECT_INTERVALS * self.scope.renew_interval)

    async def _deafness(self) -> None:
        """Return when a LIST has shown news and the watch then delivers nothing at all.

        That covers a half-open socket, and kopf watching nothing after an incomplete discovery.
        """
        viewer = self._viewer
        patience = _DEAF_INTERVALS * self.scope.renew_interval
        while True:
            await viewer.listed.wait(self.turn() + patience)
            version = self._version
            if viewer.trouble.error is not None:
                continue
            if viewer.newest_listed > version:
                await asyncio.sleep(patience if version else max(patience, _STARTING_SECONDS))
                if self._version == version:
                    log.debug("the watch has gone deaf; starting another")
                    if self._seems_open():
                        self.trouble.failed(ApiError("the watch delivers no events"))
                    return
            elif self._seems_open(_PROVEN_INTERVALS * self.scope.renew_interval):
                self.trouble.succeeded()

    async def _restoration(self) -> None:
        """Return when a LIST is older than what we knew before it was sent.

        etcd was restored from a backup, and the watch waits in silence for versions yet to come.
        """
        known = 0
        while True:
            await self._viewer.listed.wait()
            if self._viewer.listed_version < known:
                return
            known = max(self._version, self._viewer.listed_version)

    def _seems_open(self, seconds: float = 0) -> bool:
        return self.trouble.failed_at < self._opened_at < monotonic() - seconds
