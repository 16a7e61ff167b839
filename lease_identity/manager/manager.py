"""The one owner of an instance's loops and servers. It runs them for an `async with` block."""

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence
from typing import Self

from lease_identity.core.version import VERSION
from lease_identity.manager.runnable import Runnable, log

# Listens for the length of its block, and gives its URL. It raises `SettingError` if it cannot.
Server = contextlib.AbstractAsyncContextManager[str]


class LoopDied(RuntimeError):
    """A bug, because the loops handle every API fault themselves."""


class Manager:
    def __init__(
        self, runnables: Sequence[Runnable], servers: Sequence[Server] = (), cluster: str = ""
    ) -> None:
        """If the URL of the `cluster` is given, the start is logged."""
        self.runnables = runnables
        self._servers = servers
        self._cluster = cluster
        self._tasks: list[asyncio.Task[None]] = []
        self._exit = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            # The servers come first, so that a busy port is reported before anything is written.
            urls = [await stack.enter_async_context(server) for server in self._servers]
            if self._cluster:
                self._log_start(urls)
            self._tasks = [asyncio.create_task(r.run(), name=r.name) for r in self.runnables]
            stack.push_async_callback(self._stop_runnables)
            self._exit = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()

    async def guard(self, *awaitables: Awaitable[object]) -> None:
        """Wait until one of them is done, but raise `LoopDied` as soon as a loop ends."""
        waits = [*map(asyncio.ensure_future, awaitables)]
        try:
            await asyncio.wait([*waits, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
            for task in self._tasks:
                if task.done() and not task.cancelled():
                    raise LoopDied(f"the {task.get_name()} loop died") from task.exception()
            await asyncio.gather(*(wait for wait in waits if wait.done()))
        finally:
            for wait in waits:
                wait.cancel()

    async def _stop_runnables(self) -> None:
        """This finishes even if the caller is cancelled. The release has a time limit."""
        stopping = asyncio.gather(*map(_stop, self.runnables, self._tasks))
        try:
            await asyncio.shield(stopping)
        except asyncio.CancelledError:
            await stopping
            raise

    def _log_start(self, urls: list[str]) -> None:
        settings = dict.fromkeys(text for each in self.runnables for text in each.describe())
        facts = [f"cluster {self._cluster}", *settings, *(f"serving {url}" for url in urls)]
        extra = {"event": "started"}
        if lease := next((each.lease_name for each in self.runnables if each.lease_name), None):
            extra["lease"] = lease
        log.info("lease-identity %s started: %s", VERSION, ", ".join(facts), extra=extra)


async def _stop(runnable: Runnable, task: asyncio.Task[None]) -> None:
    # Cancel it until it ends, because a timeout at the same moment can swallow one cancellation.
    while not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.25)
    await runnable.close()
