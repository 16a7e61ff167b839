"""Our monotonic clock, and the ways in which a loop waits on it."""

import asyncio
import contextlib
import math
import random
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Generic, TypeVar

from lease_identity.runtime.threads import call_in_loop

if sys.platform == "win32":
    monotonic = time.monotonic  # It keeps counting while the machine is suspended.
else:
    # Linux's CLOCK_MONOTONIC stops while the machine is suspended, but Leases keep getting older.
    CLOCK_ID = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

    def monotonic() -> float:
        return time.clock_gettime(CLOCK_ID)


_SLICE = 100  # About a millisecond of work on members.


# From 0 to 1. The `random` module has one state for the process, and that belongs to the program.
chance = random.SystemRandom().random

T = TypeVar("T")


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


class Inbox(Generic[T]):
    """`put` takes no lock and never waits, so a signal handler may call it too."""

    def __init__(self, most: int | None = None) -> None:
        """With more than `most` items, the oldest are dropped."""
        self._items: deque[T] = deque(maxlen=most)
        self._arrived = Signal()
        self._waiting_in: asyncio.AbstractEventLoop | None = None

    def put(self, item: T) -> None:
        self._items.append(item)
        call_in_loop(self._waiting_in, self._arrived.notify)

    async def take(self, until: float = math.inf) -> list[T]:
        """All items, as soon as there are any. The list may also be empty before `until`."""
        self._waiting_in = asyncio.get_running_loop()
        try:
            if not self._items:
                await self._arrived.wait(until)
        finally:
            self._waiting_in = None
        return [self._items.popleft() for _ in range(len(self._items))]
