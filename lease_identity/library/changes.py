"""The changes of a `Group`, for `async for` and for plain `for`."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Generic, Self, TypeVar

from lease_identity.core.member import Member
from lease_identity.manager.thread import wait_for
from lease_identity.watch.publisher import GroupSnapshot

T = TypeVar("T")

# Each step is the next value, or something to wait for first.
Steps = Generator[T | Future[None], None, None]
# The latest snapshot, or None after the group has stopped.
Latest = Callable[[], GroupSnapshot | None]


class Changes(Generic[T]):
    """It keeps no backlog. A wait that is cancelled loses nothing, and can be repeated."""

    def __init__(self, steps: Steps[T]) -> None:
        self._steps = steps

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        while isinstance(step := next(self._steps), Future):
            wait_for(step, None)
        return step

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        for step in self._steps:
            if not isinstance(step, Future):
                return step
            await asyncio.wrap_future(step)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Not needed, but `contextlib.aclosing` calls it."""
        self._steps.close()


def member_steps(latest: Latest) -> Steps[list[Member] | None]:
    told: list[Member] | None = None
    seen: tuple[bool, int] | None = None
    while (snapshot := latest()) is not None:
        # Describing the members costs much more than this comparison.
        if (mark := (snapshot.why_not_current() is None, snapshot.members_revision)) != seen:
            members, is_first, seen = snapshot.members(), seen is None, mark
            if is_first or members != told:
                told = members
                yield None if members is None else [*members]
        yield snapshot.replaced
    if seen is None or told is not None:
        yield None


def ownership_steps(latest: Latest) -> Steps[None]:
    seen = None
    while (snapshot := latest()) is not None:
        if snapshot.share_revision != seen:
            seen = snapshot.share_revision
            yield None
        yield snapshot.replaced
    yield None
