"""Entering and leaving the `with` block of an `Identity` or a `Group`."""

import asyncio
from collections.abc import Callable

from lease_identity.manager.thread import STOP_SECONDS, ManagerThread, wait_for, wait_for_async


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
    wait_for(thread.stop(), STOP_SECONDS)


async def leave_async(thread: ManagerThread) -> None:
    ended = thread.stop()
    try:
        await wait_for_async(ended, STOP_SECONDS)
    except asyncio.CancelledError:
        await wait_for_async(ended, STOP_SECONDS)
        raise


def _give_up(thread: ManagerThread, cause: str) -> TimeoutError:
    """The time is over, so the release of a Lease that may yet appear goes on without us."""
    thread.stop()
    return TimeoutError(cause)
