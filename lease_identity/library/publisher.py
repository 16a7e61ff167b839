"""Hands one group to the program's threads, as snapshots that never change."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Generic, NamedTuple, Self, TypeVar

from lease_identity.gate.records import RecordReader
from lease_identity.lease.requirements import Requirements
from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.rules.routing import Routes
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.manager_thread import ManagerThread, wait_for
from lease_identity.runtime.metrics import MetricSources
from lease_identity.runtime.threads import latch
from lease_identity.view.reflector import Reflector, rest_after_scan
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.snapshot import Current, NotCurrent, Snapshot, still
from lease_identity.view.rules.trust import NotCurrentReason

T = TypeVar("T")

# Each step is the next value, or something to wait for first.
Steps = Generator[T | Future[None], None, None]


class Published(NamedTuple):
    replaced: Future[None]  # Set when there is a newer one, or when there will be no more.
    snapshot: Snapshot = NotCurrent(NotCurrentReason.UNLISTED)
    requirements: Requirements | None = None


class Publisher(Runnable):
    name = "group"

    def __init__(self, reflector: Reflector, records: RecordReader, taker: KeyTaker | None) -> None:
        super().__init__(reflector.interval)
        self.published = Published(latch())
        self.reflector = reflector
        self.taker = taker
        self._view = reflector.views.named[0]
        self._records = records
        self._routes: Routes | None = None
        if taker is not None:
            taker.follow(reflector)

    def runs_in(self, thread: ManagerThread, metrics: MetricSources) -> None:
        self.thread, self.metrics = thread, metrics
        thread.ended.add_done_callback(lambda _: self._wake_readers())  # It may never start.
        if (taker := self.taker) is not None:
            thread.ended.add_done_callback(lambda _: taker.holdings.close())

    def latest(self) -> Published | None:
        """None after it has stopped, and in a forked child. Any thread may call this."""
        published = self.published  # First, because the last one is never replaced.
        return None if self.thread.stopped else published

    def routes(self, group: Current) -> Routes:
        """Any thread may call this."""
        if (routes := self._routes) is None or routes.group is not group:
            routes = self._routes = Routes(group)
        return routes

    async def run(self) -> None:
        while True:
            now = self.mark_alive()
            self._publish(now)
            moments = [now + timing.POLL * self.interval, self._view.store.progress.silent_at]
            await self.reflector.changed.wait(min(each for each in moments if each >= now))
            await rest_after_scan([self._view], now)

    async def wait_for_first_list(self) -> None:
        while self._view.not_current_reason(monotonic()) is NotCurrentReason.UNLISTED:
            await self.reflector.listed.wait()
        while self._records.is_starting:
            await self.reflector.changed.wait()
        self._publish(monotonic())

    async def finish(self, hurry: Future[None]) -> None:
        self._wake_readers()

    async def close(self) -> None:
        self._wake_readers()

    def _wake_readers(self) -> None:
        self._replace(Published(latch()))

    def _publish(self, now: float) -> None:
        requirements = self._records.of(self._view.key, now)
        self._replace(Published(latch(), self._view.snapshot(now), requirements))

    def _replace(self, published: Published) -> None:
        before, self.published = self.published, published
        before.replaced.set_result(None)


# It gives None after the group has stopped.
Latest = Callable[[], Published | None]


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
    told: Snapshot | None = None
    while (published := latest()) is not None:
        before, told = told, still(published.snapshot, monotonic())
        if isinstance(told, NotCurrent):
            if not isinstance(before, NotCurrent):
                yield None
        elif not (isinstance(before, Current) and told.has_members_of(before)):
            yield told.members()
        yield published.replaced
    if not isinstance(told, NotCurrent):
        yield None


def ownership_steps(holdings: Holdings) -> Steps[None]:
    seen = None
    while True:
        with holdings.changed.listening() as rung:
            if holdings.is_closed or holdings.is_inherited:
                break
            is_new, seen = holdings.revision != seen, holdings.revision
            yield None if is_new else rung
    yield None
