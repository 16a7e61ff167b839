"""`exec` as a whole process: its signals belong to the command, and so does its exit status."""

import asyncio
import signal
from typing import Any

from lease_identity.ownership.command import guardian, orphans
from lease_identity.ownership.command.runner import CommandRunner
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.runtime.process import exit_status_of, shut_down

_BUG = 1


def run_command(manager: ManagerThread, runner: CommandRunner) -> int:
    return exit_status_of(_run(manager, runner))


async def _run(manager: ManagerThread, runner: CommandRunner) -> int:
    loop = asyncio.get_running_loop()
    guardian.adopt_orphans()
    loop.add_signal_handler(signal.SIGCHLD, orphans.reap_soon)  # Now each signal wakes the loop.
    # A signal that is ignored, as under nohup, stays ignored for the command too.
    passed_on = [each for each in guardian.SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    for number in passed_on:  # Not the loop's handlers: it removes one by making the signal deadly.
        signal.signal(number, lambda received, _: runner.signals.put(received))
    signal.signal(signal.SIGTSTP, lambda *_: None)  # Ctrl-Z would stop only the renewals.
    try:
        return await _wait_for_status(manager, runner)
    finally:
        for number in passed_on:  # A late one must not replace the status.
            signal.signal(number, signal.SIG_IGN)


async def _wait_for_status(manager: ManagerThread, runner: CommandRunner) -> int:
    manager.start()
    ended: asyncio.Future[Any] = asyncio.wrap_future(manager.ended)
    status = asyncio.wrap_future(runner.status)
    await asyncio.wait([ended, status], return_when=asyncio.FIRST_COMPLETED)
    await shut_down(manager, status.result() if status.done() else _BUG)
    await ended
    manager.started.result()  # Raises if it could not start.
    return status.result()
