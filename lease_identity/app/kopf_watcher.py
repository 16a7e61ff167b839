"""The watch of `run`: a kopf operator, in a thread and event loop of its own.

kopf cancels every task on its loop when it stops, and takes over signals in the main thread. Apart
from it, the heartbeat neither ends with it nor waits behind its events.
"""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from lease_identity.app.threads import latch, run_in_thread
from lease_identity.core.lease import Lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.viewer import Viewer
from lease_identity.loops.watcher import Watcher

_STOP_SECONDS = 1.0


class KopfWatcher(Watcher):
    def __init__(self, viewer: Viewer, server: str, connect: Callable[[], LeaseClient]) -> None:
        super().__init__(viewer)
        self.server = server
        self.connect = connect

    async def follow(self) -> None:
        # There is nothing to watch from before a LIST, and loading kopf would slow the first write.
        while not self._viewer.listed_version:
            await self._viewer.listed.wait()
        stop = latch()
        bridge = Bridge(self, asyncio.get_running_loop(), stop)
        ended = run_in_thread("kopf", lambda: _operate(bridge))
        try:
            await asyncio.wrap_future(ended)
        except asyncio.CancelledError:
            stop.set_result(None)
            await asyncio.wait([asyncio.wrap_future(ended)], timeout=_STOP_SECONDS)
            raise


class Bridge:
    """What kopf's thread may ask of the main one, where all state lives."""

    def __init__(
        self, watcher: KopfWatcher, main_loop: asyncio.AbstractEventLoop, stop: Future[None]
    ) -> None:
        self.scope = watcher.scope
        self.server = watcher.server
        self.connect = watcher.connect
        self.stop = stop
        self._watcher = watcher
        self._main_loop = main_loop
        self._batch: list[tuple[Lease, bool]] = []

    async def start_version(self) -> int:
        asked = asyncio.run_coroutine_threadsafe(self._watcher.start_version(), self._main_loop)
        return await asyncio.wrap_future(asked)

    def deliver(self, lease: Lease, deleted: bool) -> None:
        # Waking the main thread costs more than an event does, so it is woken once for a batch.
        if not self._batch:
            asyncio.get_running_loop().call_soon(self._flush)
        self._batch.append((lease, deleted))

    def watching(self) -> None:
        self._call(self._watcher.opened)

    def failed(self, error: ApiError) -> None:
        self._call(self._watcher.trouble.failed, error)

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        self._call(self._deliver_all, batch)

    def _deliver_all(self, batch: list[tuple[Lease, bool]]) -> None:
        for lease, deleted in batch:
            self._watcher.deliver(lease, deleted)

    def _call(self, function: Callable[..., object], *arguments: Any) -> None:
        if not self.stop.done():
            with contextlib.suppress(RuntimeError):  # The main loop has closed.
                self._main_loop.call_soon_threadsafe(function, *arguments)


async def _operate(bridge: Bridge) -> None:
    # Imported in the thread, so that no renewal waits for kopf to load.
    from lease_identity.app.operator import operate

    await operate(bridge)
