"""A manager as a whole process: it runs until a signal, and gives an exit status."""

import asyncio
import gc
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from lease_identity.kube.threads import latch
from lease_identity.manager.manager import LoopDied
from lease_identity.manager.signals import call_on_signals, exit_within, ignore_signals
from lease_identity.manager.thread import ManagerThread, run_in_thread

# Starts the manager, and runs until the flag that it is given is set.
Operator = Callable[[Future[None]], Coroutine[Any, Any, None]]

_EXIT_SECONDS = 4.0


def run_process(manager: ManagerThread, operator: Operator | None = None) -> int:
    try:
        asyncio.run(_run(manager, operator))
    except LoopDied:  # The manager's thread has logged it.
        return 1
    finally:
        gc.freeze()  # Collecting at exit is slow on a busy CPU, and no timer can cut it short.
    return 0


async def _run(manager: ManagerThread, operator: Operator | None) -> None:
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
    exit_within(_EXIT_SECONDS, 0 if signalled.is_set() else 1)
    stopping.set_result(None)
    manager.stop()  # The release does not wait for kopf to reach its cleanup.
    await asyncio.gather(*(ends if operator else ends[:1]))
    ignore_signals()  # A second signal must not turn a clean exit into a death by signal.
    manager.started.result()  # Raises if it could not start.
