"""A loop that a manager runs: its health, and ways for it to wait."""

import abc
import asyncio
import contextlib
import logging
import math

from lease_identity.kube.clock import monotonic

log = logging.getLogger("lease_identity")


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
