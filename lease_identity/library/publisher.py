"""Hands one group to the program's threads, as snapshots that never change."""

import asyncio
import math
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from typing import Generic, NamedTuple, Self, TypeVar

from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.ownership.rules import NO_SHARE, Share
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.manager_thread import wait_for
from lease_identity.runtime.threads import latch
from lease_identity.view.reflector import Reflector, rest_after_scan
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.trust import NotCurrentReason

DRAINING = "it is draining"

T = TypeVar("T")

# Each step is the next value, or something to wait for first.
Steps = Generator[T | Future[None], None, None]


class GroupSnapshot(NamedTuple):
    replaced: Future[None]  # Set when there is a newer snapshot, or when there will be no more.
    not_current: str | None = NotCurrentReason.UNLISTED
    current_until: float = -math.inf
    leases: Mapping[str, ObservedLease] = {}
    as_of: float = -math.inf
    members_revision: int = 0
    share: Share = NO_SHARE
    share_revision: int = 0
    no_share: str | None = NotCurrentReason.UNLISTED

    def why_not_current(self) -> str | None:
        """After the process was frozen, a reader may run before the next snapshot is made."""
        outdated = monotonic() > self.current_until
        return self.not_current or (NotCurrentReason.SILENT if outdated else None)

    def members(self) -> list[Member] | None:
        if self.why_not_current():
            return None
        return [describe(self.leases[name], self.as_of) for name in sorted(self.leases)]


class Publisher(Runnable):
    name = "group"

    def __init__(
        self, reflector: Reflector, expected: ExpectedCounts, heartbeat: Heartbeat | None
    ) -> None:
        super().__init__(reflector.interval)
        self.snapshot = GroupSnapshot(latch())
        self.reflector = reflector
        self.expected = expected
        self.heartbeat = heartbeat
        self._view = reflector.views.named[0]
        self._rule = reflector.views.ownership

    def take_keys(self) -> bool:
        """Take part in `owns()` from now on, if this process can. Any thread may call this."""
        if self._rule is not None:
            self._rule.wanted = True
        return self._rule is not None

    async def run(self) -> None:
        while True:
            now = self.mark_alive()
            self._publish(now)
            moments = [now + timing.POLL * self.interval, self.snapshot.current_until]
            moments += [self._rule.next_change_at(now)] if self._rule else []
            await self.reflector.changed.wait(min(each for each in moments if each >= now))
            await rest_after_scan([self._view], now)

    async def wait_for_first_list(self) -> None:
        while self._view.not_current_reason(monotonic()) is NotCurrentReason.UNLISTED:
            await self.reflector.listed.wait()
        self._publish(monotonic())

    async def close(self) -> None:
        self.wake_readers()
        if self.heartbeat is not None:
            self.heartbeat.announcement.take_keys(self, False)

    def wake_readers(self) -> None:
        """After the loop has ended, or if it never started."""
        self._replace(GroupSnapshot(latch()))

    def _publish(self, now: float) -> None:
        view, before = self._view, self.snapshot
        reason = view.not_current_reason(now)
        not_current = reason and str(self.reflector.explain(view, reason))
        share, no_share = self._share(now, not_current)
        # If the old share ran out before this one came, `owns()` may have been false in between.
        lapsed = before.share is not NO_SHARE and now > before.share.until
        changed = lapsed or (share.seed, share.rivals) != (before.share.seed, before.share.rivals)
        self._replace(
            GroupSnapshot(
                replaced=latch(),
                not_current=not_current,
                current_until=view.store.progress.silent_at,
                leases={} if reason else dict(view.store.leases),
                as_of=view.as_of,
                members_revision=view.store.revision,
                share=share,
                share_revision=before.share_revision + changed,
                no_share=no_share,
            )
        )
        if self._rule and self.heartbeat:
            # After a freeze the last LIST is old too, but the next one may well succeed.
            cannot_list = self.reflector.list_retries.error is not None or view.store.overflowed
            if (can_take_keys := self._rule.can_take_keys(now)) or cannot_list:
                self.heartbeat.announcement.take_keys(self, can_take_keys)
            if share.seed != before.share.seed:
                _log_share(no_share, self.heartbeat)

    def _share(self, now: float, not_current: str | None) -> tuple[Share, str | None]:
        """Our share, or why there is none."""
        if not (self._rule and self.heartbeat):
            return NO_SHARE, None
        if self.heartbeat.announcement.draining:
            return NO_SHARE, DRAINING
        share = self._rule.share(now, view_is_current=not_current is None)
        return share, (not_current or self._rule.why_no_share(now)) if share is NO_SHARE else None

    def _replace(self, snapshot: GroupSnapshot) -> None:
        before, self.snapshot = self.snapshot, snapshot
        before.replaced.set_result(None)


def _log_share(no_share: str | None, heartbeat: Heartbeat) -> None:
    extra = {"lease": heartbeat.claim.name}
    if no_share is None:
        log.info("this member owns its keys now", extra={"event": "owning", **extra})
    elif no_share == DRAINING:
        log.info("this member is draining: it owns no keys", extra={"event": "drained", **extra})
    else:
        line = "this member owns no keys for now: %s"
        log.warning(line, no_share, extra={"event": "not_owning", **extra})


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
