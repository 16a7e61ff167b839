"""The processes that become children of `exec`: as PID 1, or when the guardian is killed."""

import asyncio
import contextlib
import os
import signal

from lease_identity.ownership.command.guardian import Process, processes

_REAP_AFTER_SECONDS = 2.0  # If we started the process ourselves, its status has been read by then.
_POLL_SECONDS = 0.01


def reap_soon() -> None:
    zombies = [each for each in _children() if each.is_zombie]
    asyncio.get_running_loop().call_later(_REAP_AFTER_SECONDS, _reap, zombies)


async def kill_all(born_since: float) -> None:
    """Older children are not the command's: a script started them before it became `exec`."""
    ticks = int(born_since * os.sysconf("SC_CLK_TCK"))
    while orphans := [each for each in _children() if each.born >= ticks]:
        for each in orphans:  # Then their children become ours.
            with contextlib.suppress(OSError):
                os.kill(each.pid, signal.SIGKILL)
        await asyncio.sleep(_POLL_SECONDS)
        _reap(orphans)


def _reap(children: list[Process]) -> None:
    for each in children:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(each.pid, os.WNOHANG)


def _children() -> list[Process]:
    return [each for each in processes() if each.parent == os.getpid()]
