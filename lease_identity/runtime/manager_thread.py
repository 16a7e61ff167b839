"""A manager in a thread of its own, so that nothing else in the program can delay a renewal."""

import asyncio
import atexit
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

from lease_identity.lease.requirements import RequirementError
from lease_identity.runtime.logs import log, queueing_logs
from lease_identity.runtime.manager import LoopDied, Manager
from lease_identity.runtime.threads import call_in_loop, call_in_thread, latch, run_loop, settle

T = TypeVar("T")

STOP_SECONDS = 4.0  # More than the release and the last log lines may take.
_LONGEST_WAIT_SECONDS = 1.0

_stopping: set["ManagerThread"] = set()


def run_in_thread(
    name: str, main: Callable[[], Coroutine[Any, Any, None]], ended: Future[None]
) -> None:
    """Run `main` on a new event loop. `ended` is always set, also if the thread cannot start."""

    def run() -> None:
        with queueing_logs():
            run_loop(main)

    call_in_thread(name, run, ended)


def wait_for(future: Future[None], seconds: float | None) -> bool:
    """Whether it is done in time. If it has failed, this raises its error."""
    while seconds is None and not future.done():
        # With no timer, gevent takes a wait for another thread to be a deadlock, and raises.
        with contextlib.suppress(TimeoutError):
            future.exception(_LONGEST_WAIT_SECONDS)
    with contextlib.suppress(TimeoutError):
        future.exception(seconds)
    if done := future.done():
        future.result()
    return done


async def wait_for_async(future: Future[None], seconds: float | None) -> bool:
    # Before Python 3.11.3, `asyncio.timeout` does not work in a task that has been cancelled.
    waiter = asyncio.wrap_future(future)
    try:
        await asyncio.wait([waiter], timeout=seconds)
    finally:
        _ = waiter.cancel() or waiter.cancelled() or waiter.exception()  # Or asyncio logs it.
    return wait_for(future, 0)


class ManagerThread:
    """Runs its manager once. Any thread may call `start` and `stop`, as often as it likes."""

    def __init__(
        self,
        manager: Manager,
        ready: Callable[[], Awaitable[None]] | None = None,
        host: "ManagerThread | None" = None,
    ) -> None:
        """The start is complete when `ready` returns. A failure to start is only in `started`.

        With a `host` that is running, it shares the host's thread, and stops with it at the latest.
        """
        self.manager = manager
        self.started: Future[None] = latch()
        self.finished: Future[None] = latch()  # No work keeps the loops running any more.
        self.ended: Future[None] = latch()
        self.launched = False
        self._ready = ready
        self._host = host
        self._guests: set[ManagerThread] = set()
        self._extras: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop: Future[None] = latch()
        self._hurry: Future[None] = latch()
        self._cut_short: Future[None] = latch()
        self._stopped = False
        self._lock = threading.Lock()
        self._pid = os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child. It has no thread, and any lock may be held forever."""
        return self._pid != os.getpid()

    @property
    def stopped(self) -> bool:
        """Whether it takes no new work. Claims and the release may still be in progress."""
        return self._stopped or (self._host.stopped if self._host else self.inherited)

    @property
    def running(self) -> bool:
        return self.started.done() and not self.stopped

    def start(self) -> Future[None]:
        with self._lock:
            launched, self.launched = self.launched, True
        if not launched:
            finished = latch()
            finished.add_done_callback(lambda _: self._finish(finished.exception()))
            try:
                if self._host is None:
                    run_in_thread("lease-identity", self._run, finished)
                else:
                    self._host._run_guest(self, finished)
            except KeyboardInterrupt:  # It may run already, and the caller cannot stop it.
                self.stop()
                raise
        return self.started

    def call(self, function: Callable[[], T]) -> Future[T]:
        """Call it between two steps of the loops. If they stop first, there may be no result."""
        outcome: Future[T] = latch()
        call_in_loop(self._loop, lambda: settle(outcome, function))
        return outcome

    def run(self, main: Callable[[], Coroutine[Any, Any, None]], seconds: float) -> None:
        """Run it beside the loops, and wait for it, but only for this long."""

        def start() -> None:
            self._extras.add(task := asyncio.create_task(main()))
            task.add_done_callback(self._extras.discard)
            task.add_done_callback(lambda _: done.set_result(None))

        done = latch()
        self.call(start)
        wait_for(done, seconds)

    @property
    def refusal(self) -> RequirementError | None:
        """Why it has ended, if the group's requirements refused its holder."""
        errors = (each.exception() for each in (self.started, self.ended) if each.done())
        return next((each for each in errors if isinstance(each, RequirementError)), None)

    def stop(self) -> Future[None]:
        if self.inherited:  # The Lease is the parent's.
            nothing_to_do = latch()
            nothing_to_do.set_result(None)
            return nothing_to_do
        self._stopped = True
        with self._lock:
            if not self._stop.done():
                _stopping.add(self)
                self.ended.add_done_callback(lambda _: _stopping.discard(self))
                self._stop.set_result(None)
            if not self.launched:
                self.launched = True
                self._finish(None)
        return self.ended

    def hurry(self) -> None:
        """After `stop`: do not wait for the program's work."""
        for each in () if self.inherited else (self, *self._guests.copy()):
            with contextlib.suppress(InvalidStateError):
                each._hurry.set_result(None)

    def _run_guest(self, guest: "ManagerThread", finished: Future[None]) -> None:
        self._guests.add(guest)  # First, so that a stop either waits for it or is seen here.
        guest.ended.add_done_callback(lambda _: self._guests.discard(guest))
        if self.stopped or self._loop is None:
            finished.set_exception(RuntimeError("the Identity has stopped"))
        else:
            running = asyncio.run_coroutine_threadsafe(guest._run(), self._loop)
            running.add_done_callback(lambda _: settle(finished, running.result))

    async def _run(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            async with self.manager as manager:
                try:
                    if self._ready is not None:
                        await manager.guard(self._ready(), asyncio.wrap_future(self._stop))
                    self.started.set_result(None)
                    await manager.guard(asyncio.wrap_future(self._stop))
                    work = asyncio.gather(manager.finish(self._hurry), self._stop_guests())
                    await manager.guard(work, asyncio.wrap_future(self._cut_short))
                finally:
                    self._stopped = True
                    for each in self._guests.copy():  # Only after a refusal or a bug.
                        each._cut_short.set_result(None)
                    await self._stop_guests()
                    self.finished.set_result(None)
        except RequirementError as error:
            if self.started.done():  # Otherwise the program gets the error at once.
                log.error("%s", error, extra={"event": "refused"})
            raise
        except LoopDied:
            log.critical("stopped because of a bug", exc_info=True, extra={"event": "bug"})
            raise

    async def _stop_guests(self) -> None:
        guests = [asyncio.wrap_future(each.stop()) for each in self._guests.copy()]
        await asyncio.gather(*guests, return_exceptions=True)

    def _finish(self, error: BaseException | None) -> None:
        self._stopped = True
        if not self.finished.done():
            self.finished.set_result(None)
        for future in (self.started, self.ended):
            if future.done():
                continue
            if error is None:
                future.set_result(None)
            else:
                future.set_exception(error)
            error = None


@atexit.register
def _finish_releases() -> None:
    """An entry that timed out does not wait for its release, but the process should."""
    for thread in _stopping.copy():
        with contextlib.suppress(Exception):
            wait_for(thread.stop(), STOP_SECONDS)


def enter(thread: ManagerThread, timeout: float | None, why_late: Callable[[], str]) -> None:
    try:
        in_time = wait_for(thread.started, timeout)
    except BaseException:
        leave(thread)
        raise
    if not in_time:
        raise _give_up(thread, why_late())


async def enter_async(
    thread: ManagerThread, timeout: float | None, why_late: Callable[[], str]
) -> None:
    try:
        in_time = await wait_for_async(thread.started, timeout)
    except BaseException:
        await leave_async(thread)
        raise
    if not in_time:
        raise _give_up(thread, why_late())


def leave(thread: ManagerThread) -> None:
    ended = thread.stop()
    try:
        wait_for(ended if thread.inherited else thread.finished, None)
    except BaseException:
        thread.hurry()
        raise
    wait_for(ended, STOP_SECONDS)


async def leave_async(thread: ManagerThread) -> None:
    """If it is cancelled, open claims are lost. It still waits for the release."""
    ended = thread.stop()

    async def wait() -> None:
        await wait_for_async(ended if thread.inherited else thread.finished, None)
        await wait_for_async(ended, STOP_SECONDS)

    try:
        await wait()
    except asyncio.CancelledError:
        thread.hurry()
        await wait()
        raise


def _give_up(thread: ManagerThread, cause: str) -> TimeoutError:
    """The time is over, so the release of a Lease that may yet appear goes on without us."""
    thread.stop()
    return TimeoutError(cause)
