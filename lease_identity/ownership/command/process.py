"""`exec` as a whole process: its signals belong to the command, and so does its exit status."""

import asyncio
import signal
from typing import Any

from lease_identity.ownership.command.runner import SIGNALS, CommandRunner
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.runtime.process import exit_status_of, shut_down

_BUG = 1


def run_command(manager: ManagerThread, runner: CommandRunner) -> int:
    return exit_status_of(_run(manager, runner))


async def _run(manager: ManagerThread, runner: CommandRunner) -> int:
    loop = asyncio.get_running_loop()
    # A signal that is ignored, as under nohup, stays ignored for the command too.
    passed_on = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in passed_on:
        loop.add_signal_handler(number, runner.signals.put, int(number))
    loop.add_signal_handler(signal.SIGTSTP, lambda: None)  # Ctrl-Z would stop only the renewals.

    manager.start()
    ended: asyncio.Future[Any] = asyncio.wrap_future(manager.ended)
    status = asyncio.wrap_future(runner.status)
    await asyncio.wait([ended, status], return_when=asyncio.FIRST_COMPLETED)
    await shut_down(manager, status.result() if status.done() else _BUG)
    await ended
    for number in passed_on:  # A late one must not replace the command's status.
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_IGN)
    manager.started.result()  # Raises if it could not start.
    return status.result()
