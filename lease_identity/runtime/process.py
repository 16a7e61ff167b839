"""A command as a whole process: it runs until a signal, and gives an exit status."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from lease_identity.lease.requirements import RequirementError
from lease_identity.runtime.manager import LoopDied
from lease_identity.runtime.manager_thread import ManagerThread, run_in_thread, wait_for_async
from lease_identity.runtime.threads import latch

# Starts the manager, and runs until the flag that it is given is set.
Operator = Callable[[Future[None]], Coroutine[Any, Any, None]]

_EXIT_SECONDS = 4.0
REFUSED_STATUS = 4
_TERMINATION_LOG = Path("/dev/termination-log")

T = TypeVar("T")

if sys.platform == "win32":
    SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    SIGNALS = (signal.SIGINT, signal.SIGTERM)
_UNWIND_SECONDS = 10.0


def run_process(manager: ManagerThread, operator: Operator | None = None) -> int:
    return exit_status_of(_run(manager, operator))


def exit_status_of(main: Coroutine[Any, Any, int]) -> int:
    try:
        return asyncio.run(main)
    except LoopDied:  # The manager's thread has logged it.
        return 1
    except RequirementError:  # This too.
        return REFUSED_STATUS
    finally:
        gc.freeze()  # Collecting at exit is slow on a busy CPU, and no timer can cut it short.


async def _run(manager: ManagerThread, operator: Operator | None) -> int:
    signalled = asyncio.Event()
    call_on_signals(signalled.set)
    stopping, operator_ended = latch(), latch()
    if operator is None:
        manager.start()
    else:
        # In the main thread kopf would take over the signals, and lose one while it restarts.
        run_in_thread("kopf", lambda: operator(stopping), operator_ended)

    ends = [asyncio.wrap_future(each) for each in (manager.ended, operator_ended)]
    signal_wait: asyncio.Future[Any] = asyncio.create_task(signalled.wait())
    await asyncio.wait([signal_wait, *ends], return_when=asyncio.FIRST_COMPLETED)
    stopping.set_result(None)
    # The release does not wait for kopf to reach its cleanup.
    await shut_down(manager, 0 if signalled.is_set() else 1)
    await asyncio.gather(*(ends if operator else ends[:1]))
    ignore_signals()  # A second signal must not turn a clean exit into a death by signal.
    manager.started.result()  # Raises if it could not start.
    return 0


async def shut_down(manager: ManagerThread, status: int) -> None:
    """Stop the manager. If that hangs, the process exits with this `status`."""
    if manager.refusal is not None:
        status = REFUSED_STATUS
        _tell_the_kubelet(str(manager.refusal))
    patience = sum(each.longest_finish for each in manager.manager.runnables)
    exit_within(patience + _EXIT_SECONDS, status)
    manager.stop()
    await wait_for_async(manager.finished, None)
    exit_within(_EXIT_SECONDS, status)


def _tell_the_kubelet(message: str) -> None:
    """`kubectl describe pod` shows this file. It exists only in a container."""
    with contextlib.suppress(OSError), _TERMINATION_LOG.open("r+", encoding="utf-8") as file:
        file.write(message)


def run_interruptibly(main: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Like `asyncio.run`, but a signal cancels `main`, and then raises KeyboardInterrupt.

    A second Ctrl-C is ignored: it would raise inside the loop, and leave tasks half finished.
    """
    interrupted = threading.Event()
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(main())

        def interrupt(*_: object) -> None:
            if not interrupted.is_set():
                interrupted.set()
                exit_within(_UNWIND_SECONDS, 128 + signal.SIGINT)
                loop.call_soon_threadsafe(task.cancel)

        for number in SIGNALS:
            signal.signal(number, interrupt)
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, signal.SIG_IGN if interrupted.is_set() else handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
    return task.result()


def call_on_signals(callback: Callable[[], None]) -> None:
    """From now on, the running loop calls `callback` at each signal."""
    loop = asyncio.get_running_loop()
    for number in SIGNALS:
        if sys.platform == "win32":  # Its loop has no signal handlers, but a signal wakes it.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
        else:
            loop.add_signal_handler(number, callback)


def ignore_signals() -> None:
    """Undo `call_on_signals`, before the loop closes."""
    for number in SIGNALS:
        if sys.platform != "win32":
            asyncio.get_running_loop().remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)


def exit_within(seconds: float, status: int) -> None:
    """A write to a full pipe, or a thread in a DNS look-up, could delay the exit forever."""
    timer = threading.Timer(seconds, os._exit, [status])
    timer.daemon = True
    timer.start()
