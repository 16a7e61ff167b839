"""What all loops share: proof that they turn, and ways to wait."""

import abc
import asyncio
import contextlib
import logging
import math

from lease_identity.kube.clock import monotonic

log = logging.getLogger("lease_identity")


class Loop(abc.ABC):
    """Runs until it is cancelled. It handles every API fault; whatever else it raises is a bug."""

    name: str

    def __init__(self) -> None:
        self.turned_at = monotonic()

    def turn(self) -> float:
        """Tell `/livez` that the loop is not stuck, which each does at least every 6 intervals."""
        self.turned_at = monotonic()
        return self.turned_at

    @abc.abstractmethod
    async def run(self) -> None: ...

    async def close(self) -> None:  # noqa: B027 - most loops own nothing
        """Give back what the loop owns, after `run` has ended."""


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
