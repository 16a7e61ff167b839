"""The one owner of an instance's loops: it starts them, stops them, and then releases the Lease."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import TypeVar

from lease_identity.loops.loop import Loop

T = TypeVar("T")


class LoopDied(RuntimeError):
    """A bug: loops handle every API fault themselves."""


class Supervisor:
    def __init__(self, loops: Sequence[Loop]) -> None:
        self._loops = loops
        self._tasks = [asyncio.create_task(loop.run(), name=loop.name) for loop in loops]

    async def guard(self, awaitable: Awaitable[T]) -> T:
        """Await something, but raise `LoopDied` as soon as a loop does."""
        awaited = asyncio.ensure_future(awaitable)
        try:
            await asyncio.wait([awaited, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
            self.check()
            return awaited.result()
        finally:
            awaited.cancel()

    def check(self) -> None:
        for task in self._tasks:
            if task.done() and not task.cancelled():
                raise LoopDied(f"the {task.get_name()} loop died") from task.exception()

    async def stop(self) -> None:
        """Runs to its end even if the caller is cancelled meanwhile: the release is bounded."""
        stopping = asyncio.gather(*map(_stop, self._loops, self._tasks))
        try:
            await asyncio.shield(stopping)
        except asyncio.CancelledError:
            await stopping
            raise


async def _stop(loop: Loop, task: asyncio.Task[None]) -> None:
    # Cancelled again until it ends, as a timeout that fires at that moment can swallow one.
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.25)
    await loop.close()


@contextlib.asynccontextmanager
async def supervised(loops: Sequence[Loop]) -> AsyncIterator[Supervisor]:
    supervisor = Supervisor(loops)
    try:
        yield supervisor
    finally:
        await supervisor.stop()
