"""A manager in a thread of its own, so that nothing else in the program can delay a renewal."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from lease_identity.manager.manager import LoopDied, Manager
from lease_identity.manager.runnable import log


def latch() -> Future[None]:
    """A flag for any thread or loop to wait on. A waiter that is cancelled does not change it."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


def run_in_thread(
    name: str, main: Callable[[], Coroutine[Any, Any, None]], ended: Future[None]
) -> None:
    """Run `main` on a new event loop. The thread never keeps the process from exiting."""

    async def run() -> None:
        # Set from inside the loop, because closing the loop waits for DNS look-ups, which can hang.
        try:
            await main()
        except Exception as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=lambda: asyncio.run(run()), name=name, daemon=True).start()


class ManagerThread:
    """Runs its manager once. Any thread may call `start` and `stop`, as often as it likes."""

    def __init__(
        self, manager: Manager, ready: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """The start is complete when `ready` returns. A failure to start is only in `started`."""
        self.manager = manager
        self.ended = latch()
        self._ready = ready
        self.started = latch()
        self._stop = latch()
        self._lock = threading.Lock()
        self._launched = False

    def start(self) -> Future[None]:
        with self._lock:
            if not self._launched:
                self._launched = True
                run_in_thread("lease-identity", self._run, self.ended)
        return self.started

    def stop(self) -> Future[None]:
        with self._lock:
            if not self._stop.done():
                self._stop.set_result(None)
            if not self._launched:
                self._launched = True
                self.started.set_result(None)
                self.ended.set_result(None)
        return self.ended

    async def _run(self) -> None:
        try:
            async with self.manager as manager:
                if self._ready is not None:
                    await manager.guard(self._ready(), asyncio.wrap_future(self._stop))
                self.started.set_result(None)
                await manager.guard(asyncio.wrap_future(self._stop))
        except Exception as error:
            if isinstance(error, LoopDied):
                log.critical("stopped because of a bug", exc_info=True, extra={"event": "bug"})
            if self.started.done():
                raise
            self.started.set_exception(error)
