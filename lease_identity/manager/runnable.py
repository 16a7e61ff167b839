"""A loop that a manager runs: its health, and ways for it to wait."""

import abc
import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import TypeVar

from lease_identity.core import timing
from lease_identity.core.durations import format_age
from lease_identity.kube.clock import monotonic

log = logging.getLogger("lease_identity")

_STUCK_GRACE = 120.0
_SLICE = 100  # About a millisecond of work on members.


class Runnable(abc.ABC):
    """Runs until it is cancelled. It handles every API fault, so any error from it is a bug."""

    name: str
    lease_name = ""  # The Lease that it holds, if any.

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.alive_at = monotonic()

    @abc.abstractmethod
    async def run(self) -> None: ...

    async def close(self) -> None:  # noqa: B027 - most loops own nothing
        """Give back what the loop owns, after `run` has ended."""

    def mark_alive(self) -> float:
        """Tell `/livez` that the loop is not stuck, and return the time."""
        self.alive_at = monotonic()
        return self.alive_at

    def why_not_ready(self) -> list[str]:
        return []

    def describe(self) -> list[str]:
        """Its settings, for the first line of the log."""
        return []


R = TypeVar("R", bound=Runnable)


def find_runnable(runnables: Iterable[Runnable], kind: type[R]) -> R | None:
    return next((each for each in runnables if isinstance(each, kind)), None)


def why_not_live(runnables: Iterable[Runnable]) -> list[str]:
    """This never depends on the API, because a restart does not fix an outage."""
    now = monotonic()
    return [
        f"the {each.name} loop has made no progress for {format_age(now - each.alive_at)}"
        for each in runnables
        if now - each.alive_at > timing.STUCK * each.interval + _STUCK_GRACE
    ]


def why_not_ready(runnables: Iterable[Runnable]) -> list[str]:
    return [problem for each in runnables for problem in each.why_not_ready()]


class Signal:
    """Wakes those who wait at that moment. A waiter checks its condition first, and again after."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event.clear()

    async def wait(self, until: float = math.inf) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if until == math.inf else until - monotonic()):
                await self._event.wait()


async def sleep_until(moment: float) -> None:
    await asyncio.sleep(max(0.0, moment - monotonic()))
    while (left := moment - monotonic()) > 0:  # asyncio keeps time on another clock.
        await asyncio.sleep(left)


async def slices(names: Sequence[str]) -> AsyncIterator[Sequence[str]]:
    """Long work in short slices, so that the heartbeat on the same event loop is never late."""
    for start in range(0, len(names), _SLICE):
        yield names[start : start + _SLICE]
        await asyncio.sleep(0)
