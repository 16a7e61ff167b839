"""A way for other threads to reach a loop."""

import asyncio
import contextlib
import math
from collections import deque
from typing import Generic, TypeVar

from lease_identity.manager.runnable import Signal

T = TypeVar("T")


class Inbox(Generic[T]):
    """`put` takes no lock and never waits, so a signal handler may call it too."""

    def __init__(self, most: int | None = None) -> None:
        """With more than `most` items, the oldest are dropped."""
        self._items: deque[T] = deque(maxlen=most)
        self._arrived = Signal()
        self._waiting_in: asyncio.AbstractEventLoop | None = None

    def put(self, item: T) -> None:
        self._items.append(item)
        if (loop := self._waiting_in) is not None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(self._arrived.notify)

    async def take(self, until: float = math.inf) -> list[T]:
        """All items, as soon as there are any. The list may also be empty before `until`."""
        self._waiting_in = asyncio.get_running_loop()
        try:
            if not self._items:
                await self._arrived.wait(until)
        finally:
            self._waiting_in = None
        return [self._items.popleft() for _ in range(len(self._items))]
