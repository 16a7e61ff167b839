"""Threads and event loops that keep working, whatever the program around them does."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, InvalidStateError
from queue import SimpleQueue
from typing import Any, TypeVar

from lease_identity.runtime import gevent_threads

T = TypeVar("T")

_MOST_CALLS = 32  # A DNS server that does not answer must not cost a thread for each retry.

if sys.platform == "win32":
    _PlatformLoop = asyncio.ProactorEventLoop
else:
    _PlatformLoop = asyncio.SelectorEventLoop


def latch() -> Future[Any]:
    """A flag for any thread or loop to wait on. A waiter that is cancelled does not change it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


class Bell:
    """Wakes those who listen at that moment, in any thread. Listen first, and then check."""

    def __init__(self) -> None:
        self._listeners: set[Future[None]] = set()

    @contextlib.contextmanager
    def listening(self) -> Iterator[Future[None]]:
        self._listeners.add(rung := latch())
        try:
            yield rung
        finally:
            self._listeners.discard(rung)

    def ring(self) -> None:
        for rung in self._listeners.copy():
            self._listeners.discard(rung)
            with contextlib.suppress(InvalidStateError):  # Another thread was faster.
                rung.set_result(None)


def call_in_loop(loop: asyncio.AbstractEventLoop | None, call: Callable[[], object]) -> None:
    """From any thread, or from a signal handler. Without a loop that is open, nothing happens."""
    if loop is not None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(call)


class CancellableBlock:
    """The `async with` block that the current task enters. Any thread may cancel it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.current_task()
        self._earlier_cancellations = self._task.cancelling() if self._task else 0
        self._is_cancelled = False

    def cancel(self) -> None:
        call_in_loop(self._loop, self._cancel)

    def end(self) -> bool:
        """Take our cancellation back. Return whether there was one, and no other."""
        task, self._task = self._task, None
        if task is None or not self._is_cancelled:
            return False
        return task.uncancel() <= self._earlier_cancellations

    def _cancel(self) -> None:
        if self._task is not None and not self._is_cancelled:
            self._is_cancelled = self._task.cancel()


def start_thread(name: str, main: Callable[[], object]) -> None:
    """Start a thread of the operating system. It never keeps the process from exiting."""
    if gevent_threads.is_patched():
        gevent_threads.start_thread(main)
    else:
        threading.Thread(target=main, name=name, daemon=True).start()


def mailbox() -> "SimpleQueue[Any] | gevent_threads.Mailbox[Any]":
    """A queue to one of our threads. `put` takes no lock, so a signal handler may call it too."""
    return gevent_threads.Mailbox() if gevent_threads.is_patched() else SimpleQueue()


def call_with_subprocesses(main: Callable[[], T]) -> T:
    """Call a function that runs another program. gevent allows that only in the main thread."""
    if not gevent_threads.is_patched():
        return main()
    outcome: Future[T] = latch()
    gevent_threads.start_in_main_thread(lambda: settle(outcome, main))
    return outcome.result()


def run_loop(main: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Like `asyncio.run`, but DNS look-ups also work after the main thread has returned."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(main())


def call_in_thread(name: str, main: Callable[[], T], outcome: Future[T]) -> Future[T]:
    """`outcome` gets the result or the error of `main`, or the reason why no thread started."""
    try:
        start_thread(name, lambda: settle(outcome, main))
    except Exception as error:
        outcome.set_exception(error)
    return outcome


def settle(outcome: Future[T], main: Callable[[], T]) -> None:
    try:
        result = main()
    except StopIteration as error:  # A future of asyncio cannot carry it, and would never end.
        failure = RuntimeError("the thread raised StopIteration")
        failure.__cause__ = error
        outcome.set_exception(failure)
    except Exception as error:
        outcome.set_exception(error)
    except BaseException as error:  # A waiter must not take this for its own exit or cancellation.
        outcome.set_exception(RuntimeError(f"the thread was ended by {type(error).__name__}"))
    else:
        outcome.set_result(result)


class _Loop(_PlatformLoop):
    """It has no default executor, which would refuse work once the main thread has returned."""

    def __init__(self) -> None:
        super().__init__()
        self._free_threads = asyncio.Semaphore(_MOST_CALLS)

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> Any:  # type: ignore[override]
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        return self.create_task(self._call(lambda: func(*args)))

    async def _call(self, call: Callable[[], T]) -> T:
        outcome: Future[T] = latch()

        def run() -> None:
            settle(outcome, call)
            call_in_loop(self, self._free_threads.release)

        await self._free_threads.acquire()
        try:
            threading.Thread(target=run, name="look-up", daemon=True).start()
        except RuntimeError:  # The process is at its limit, or Python 3.12 is running `atexit`.
            run()
        return await asyncio.wrap_future(outcome)
