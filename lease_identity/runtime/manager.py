"""The loops of an instance, and the one manager that starts, checks and stops them."""

import abc
import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from lease_identity.lease.durations import format_age
from lease_identity.lease.requirements import RequirementError
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.metrics import Sample
from lease_identity.runtime.version import VERSION

_STUCK_GRACE = 120.0

T = TypeVar("T")

# Listens for the length of its block, and gives its URL. It raises `SettingError` if it cannot.
Server = contextlib.AbstractAsyncContextManager[str]


class Runnable(abc.ABC):
    """Runs until it is cancelled or refused. It handles every API fault: other errors are bugs."""

    name: str
    lease_name = ""  # The Lease that it holds, if any.

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.alive_at = monotonic()

    @abc.abstractmethod
    async def run(self) -> None: ...

    async def finish(self, hurry: Future[None]) -> None:  # noqa: B027 - most can stop at once
        """After a request to stop: end the work that still needs the loops, sooner in a `hurry`."""

    @property
    def longest_finish(self) -> float:
        return 0

    async def close(self) -> None:  # noqa: B027 - most loops own nothing
        """Give back what the loop owns, after `run` has ended."""

    def mark_alive(self) -> float:
        """Tell `/livez` that the loop is not stuck, and return the time."""
        self.alive_at = monotonic()
        return self.alive_at

    def why_not_started(self) -> list[str]:
        return []

    def why_not_ready(self) -> list[str]:
        return []

    def samples(self) -> Iterable[Sample]:
        """Its metrics."""
        return []

    def describe(self) -> list[str]:
        """Its settings, for the first line of the log."""
        return []


def why_not_live(runnables: Iterable[Runnable]) -> list[str]:
    """This never depends on the API, because a restart does not fix an outage."""
    now = monotonic()
    return [
        f"the {each.name} loop has made no progress for {format_age(now - each.alive_at)}"
        for each in runnables
        if now - each.alive_at > timing.STUCK * each.interval + _STUCK_GRACE
    ]


def why_not_started(runnables: Iterable[Runnable]) -> list[str]:
    return [problem for each in runnables for problem in each.why_not_started()]


def why_not_ready(runnables: Iterable[Runnable]) -> list[str]:
    return [problem for each in runnables for problem in each.why_not_ready()]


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
                    if isinstance(error := task.exception(), RequirementError):
                        raise error
                    raise LoopDied(f"the {task.get_name()} loop died") from error
            await asyncio.gather(*(wait for wait in waits if wait.done()))
        finally:
            for wait in waits:
                wait.cancel()

    async def finish(self, hurry: Future[None]) -> None:
        for each in self.runnables:
            await each.finish(hurry)

    async def result_of(self, awaitable: Awaitable[T]) -> T:
        await self.guard(future := asyncio.ensure_future(awaitable))
        return future.result()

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
    _cancel(task)
    await asyncio.wait([task])
    await runnable.close()


def _cancel(task: asyncio.Task[Any]) -> None:
    # Cancel it until it ends, because a timeout at the same moment can swallow one cancellation.
    if task.cancel():
        task.get_loop().call_later(0.25, _cancel, task)


async def run_until(event: asyncio.Event, *loops: Coroutine[Any, Any, None]) -> None:
    """Cancel the loops when the event is set, and clear it."""
    async with asyncio.TaskGroup() as group:
        tasks = [*map(group.create_task, loops)]
        try:
            await event.wait()
            event.clear()
        finally:
            for task in tasks:
                _cancel(task)


async def run_until_first_ends(*loops: Coroutine[Any, Any, T]) -> T:
    """Return its result, after the others have been cancelled."""
    async with asyncio.TaskGroup() as group:
        tasks = [*map(group.create_task, loops)]
        done, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            _cancel(task)
    return done.pop().result()
