"""The events that have not been sent to one watcher yet."""

from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

from lease_identity.manager.runnable import Signal

T = TypeVar("T")

SLACK = 500


class Backlog(Generic[T]):
    """Has room for one event and one change for each member, plus `SLACK` more events."""

    def __init__(self) -> None:
        self._events: deque[T] = deque()
        self._room = SLACK
        self._overflowed = False
        self._grown = Signal()

    def extend(self, events: Sequence[T], group_size: int) -> None:
        self._room = max(self._room, SLACK + 2 * group_size)
        self._overflowed |= len(self._events) + len(events) > self._room
        if self._overflowed:
            self._events.clear()
        else:
            self._events += events
        self._grown.notify()

    async def take(self) -> T | None:
        """The oldest event, or None if any event has been dropped."""
        while not self._events and not self._overflowed:
            await self._grown.wait()
        return None if self._overflowed else self._events.popleft()
