"""Ending a command when it is told to."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

if sys.platform == "win32":
    SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    SIGNALS = (signal.SIGINT, signal.SIGTERM)
_UNWIND_SECONDS = 10.0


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
