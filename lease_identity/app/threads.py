"""An event loop in a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any


def latch() -> Future[None]:
    """A flag for any thread or loop to wait on. A waiter that is cancelled leaves it as it is."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


def run_in_thread(name: str, main: Callable[[], Coroutine[Any, Any, None]]) -> Future[None]:
    """Start `main`; the result tells its end. The thread never keeps the process from exiting."""
    ended = latch()

    async def run() -> None:
        # Told from inside the loop, since closing it waits for DNS look-ups that may be stuck.
        try:
            await main()
        except Exception as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    threading.Thread(target=lambda: asyncio.run(run()), name=name, daemon=True).start()
    return ended
