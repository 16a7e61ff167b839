"""The Leases of one group, merged from LISTs, watch events and the replies to our own writes.

These can arrive in any order, so the later resourceVersion wins, also for deletions. There is one
exception: a consistent LIST wins over everything that arrived before it was sent, because versions
go backwards when etcd is restored from a backup.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

from lease_identity.kube.rules import Instant
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.room import Room, size_of
from lease_identity.view.rules.state import ObservedLease, StampClock, observe

_MOST_DELETIONS = 50_000
_SHORTEST_QUIET = 1.0  # Stamps are whole seconds.


@dataclass
class Progress:
    interval: float
    clock: StampClock = field(default_factory=StampClock)
    as_of: float = -math.inf  # Every change up to this moment is known.
    list_sent_at: float = -math.inf  # Of the LIST that is in progress, or else the last one.
    listed_resource_version: int = 0  # The last LIST covered every change up to this one.
    listed_as_of: float = -math.inf  # When that LIST was sent.
    listed_at: float = -math.inf  # When it ended.
    gap_end: float = -math.inf  # A gap is a time in which holders may have been unable to renew.
    quiet: tuple[float, float] = (-math.inf, -math.inf)  # The latest long step of `as_of`.
    list_error: str | None = None  # Of the last LIST.
    _interrupted: bool = False

    @property
    def silent_at(self) -> float:
        return self.as_of + timing.CURRENT * self.interval

    def is_silent(self, now: float) -> bool:
        return now > self.silent_at

    def next_list_at(self) -> float:
        return min(
            self.listed_at + timing.LIST_PERIOD * self.interval,
            self.as_of + timing.API_QUIET * self.interval,
        )

    def watched(self, lease: Lease, at: Instant) -> None:
        """A watch sends events in order, so all is known up to the time of this Lease's renewal."""
        # After a silence, events may be a backlog whose stamps only look recent. A LIST ends it.
        if self.is_silent(at.now) or lease.resource_version <= self.listed_resource_version:
            return
        written_at = at.whole_second(lease.stamp)
        if written_at is not None and not at.is_before(lease.stamp or 0):
            self._advance(written_at, at.now)

    def listed(self, resource_version: int, now: float) -> None:
        self.listed_resource_version, self.listed_as_of = resource_version, self.list_sent_at
        self._advance(self.listed_as_of, now)
        self.listed_at, self.list_error = now, None

    def list_failed(self, now: float, error: str = "") -> None:
        self.list_error = error
        if now - self.as_of >= timing.API_QUIET * self.interval:
            self._interrupted = True

    def _advance(self, as_of: float, now: float) -> None:
        if as_of <= self.as_of:
            return
        if self._interrupted or (self.listed_at != -math.inf and self.is_silent(now)):
            self.gap_end = now
        if _SHORTEST_QUIET < as_of - self.as_of < math.inf:
            self.quiet = self.as_of, as_of
        self._interrupted = False
        self.as_of = as_of


class _Deletion(NamedTuple):
    resource_version: int
    heard_at: float


@dataclass
class _Listing:
    names: set[str] = field(default_factory=set)
    overflowed: bool = False


class LeaseStore:
    def __init__(
        self, namespace: str, progress: Progress, room: Room, own_holder: str | None = None
    ) -> None:
        self.namespace = namespace
        self.progress = progress
        self.size = 0  # In bytes. `room` keeps it up to date.
        self.leases: dict[str, ObservedLease] = {}
        self.doubted: list[str] = []  # The Leases whose age may be in doubt.
        self.silent: dict[str, None] = {}  # The Leases that are too old to be live, until handled.
        self.overflowed = False  # Some Leases were left out.
        self.annotated = 0  # How many Leases have our annotation.
        self.shortest_interval = progress.interval  # Ours, or a member's since the last LIST.
        # Changes whenever the members may have changed. A renewal does not change it, so
        # following a large group does not need a scan for each event.
        self.revision = 0
        self.edits = 0  # Only joins and edits. The revision also changes as time passes.
        self._interval = progress.interval
        self._room = room
        self._own_holder = own_holder
        self._deletions: dict[str, _Deletion] = {}
        self._listing = _Listing()
        self._shared = False  # A snapshot has the same dictionary of Leases.
        self._judged_at = -math.inf
        self._states_last_until = math.inf

    @property
    def is_unused(self) -> bool:
        return not (self.leases or self._deletions or self.overflowed)

    def frozen(self) -> Mapping[str, ObservedLease]:
        """The Leases as they are now. They are copied only if the store changes afterwards."""
        self._shared = True
        return MappingProxyType(self.leases)

    def put(self, lease: Lease, at: Instant, sent_at: float | None = None) -> None:
        """For the reply to a write of our own, `sent_at` is when we sent that write."""
        if lease.resource_version > max(
            self.progress.listed_resource_version, self._known_resource_version(lease.name)
        ):
            self._store(lease, at, sent_at)

    def remove(self, name: str, resource_version: int, now: float) -> None:
        """Note that the Lease is gone: this version of it, and all earlier versions."""
        if resource_version < self._known_resource_version(name):
            return
        if name in self.leases:
            self._drop(name)
        self._deletions.pop(name, None)
        self._deletions[name] = _Deletion(resource_version, now)
        if len(self._deletions) > _MOST_DELETIONS:  # Only a LIST clears them, and that may fail.
            del self._deletions[next(iter(self._deletions))]

    def begin_list(self) -> None:
        self._listing = _Listing()

    def put_listed(self, lease: Lease, at: Instant) -> None:
        name, known = lease.name, self.leases.get(lease.name)
        since_sent = self._known_resource_version(name, since=self.progress.list_sent_at)
        is_known = known is not None and (
            known.lease.resource_version == lease.resource_version and known.lease.uid == lease.uid
        )
        if lease.resource_version > since_sent and not is_known:
            self._deletions.pop(name, None)
            self._store(lease, at)
        if name in self.leases:
            self._listing.names.add(name)

    def end_list(self, resource_version: int) -> None:
        listing, sent_at = self._listing, self.progress.list_sent_at
        for name in self.leases.keys() - listing.names:
            if self._known_resource_version(name, since=sent_at) <= resource_version:
                self._drop(name)
        self._deletions = {
            name: deletion
            for name, deletion in self._deletions.items()
            if deletion.resource_version > resource_version and deletion.heard_at >= sent_at
        }
        intervals = (each.interval for each in self.leases.values())
        self.shortest_interval = min(self._interval, min(intervals, default=math.inf))
        self.overflowed = listing.overflowed
        listing.names.clear()

    def note_overflow(self, *, in_this_list: bool = True) -> None:
        self.overflowed = True
        self._listing.overflowed |= in_this_list

    def shed(self, size: int) -> None:
        """Forget Leases of about this size, to make room for other groups."""
        self.note_overflow()
        goal = self.size - size
        for name in [*reversed(self.leases)]:
            if self.size > goal and not self._is_ours(self.leases[name].lease):
                self._drop(name)

    def judge_at(self, at: float) -> None:
        """Move the time at which states are judged forward."""
        self._judged_at = at
        if at > self._states_last_until:
            self.revision += 1
            self.silent = {name: None for name, each in self.leases.items() if at > each.live_until}
            self._states_last_until = min(
                (observed.state_until(at) for observed in self.leases.values()), default=math.inf
            )

    def date_again(self, at: Instant) -> None:
        """Date the renewals that we did not see happen again, now that we have a better clock."""
        for before in [each for each in self.leases.values() if not each.renewal.watched]:
            lease, then = before.lease, at.rewound(before.renewal.seen_at)
            after = observe(lease, None, then, self._interval, ours=self._is_ours(lease))
            self._keep(before, replace(after, heard_at=before.heard_at, was_live=before.was_live))

    def _known_resource_version(self, name: str, since: float = -math.inf) -> int:
        if (observed := self.leases.get(name)) is not None:
            return observed.lease.resource_version if observed.heard_at >= since else 0
        deletion = self._deletions.get(name)
        return deletion.resource_version if deletion and deletion.heard_at >= since else 0

    def _store(self, lease: Lease, at: Instant, since: float | None = None) -> None:
        before, ours, progress = self.leases.get(lease.name), self._is_ours(lease), self.progress
        growth = size_of(lease) - (size_of(before.lease) if before else 0)
        count = len(self.leases) + (before is None)
        if growth > 0 and not self._room.admits(self, growth, count):
            self.note_overflow()
            if not ours:
                if before is not None:
                    self._drop(lease.name)
                return
        if growth:
            self._room.resize(self, growth)
        if since is None and self._was_seen_happening(lease, before):
            since = progress.as_of
            recent = at.now - since <= timing.CURRENT * self._interval
            if recent and before and lease.stamp is not None and not lease.never_renewed:
                progress.clock.note(lease.stamp, progress.listed_as_of, at.now)
        at = progress.clock.correct(at)
        self._keep(before, observe(lease, before, at, self._interval, since=since, ours=ours))

    def _was_seen_happening(self, lease: Lease, before: ObservedLease | None) -> bool:
        """Whether this is a renewal that was written after the last LIST."""
        if (
            self.progress.listed_as_of == -math.inf
            or lease.resource_version <= self.progress.listed_resource_version
        ):
            return False
        if before is None:  # An edit of its labels can bring an old Lease into the group.
            return lease.stamp is not None and not lease.edited
        return (
            lease.resource_version > before.lease.resource_version
            and lease.renew_time != before.lease.renew_time
        )

    def _is_ours(self, lease: Lease) -> bool:
        return lease.holder == self._own_holder

    def _keep(self, before: ObservedLease | None, after: ObservedLease) -> None:
        if before is not None and before.lease.profile == after.lease.profile:
            after.lease.profile = before.lease.profile  # Snapshots then share one copy of the data.
        self._leases_to_change()[after.lease.name] = after
        self.annotated += after.lease.annotated - (before is not None and before.lease.annotated)
        self.shortest_interval = min(self.shortest_interval, after.interval)
        if after.renewal.doubt and not (before and before.renewal is after.renewal):
            self.doubted.append(after.lease.name)
        if self._judged_at > after.live_until:
            self.silent[after.lease.name] = None
        self._states_last_until = min(self._states_last_until, after.state_until(self._judged_at))
        if before is None or before.shown(self._judged_at) != after.shown(self._judged_at):
            self.revision += 1
            self.edits += 1

    def _leases_to_change(self) -> dict[str, ObservedLease]:
        if self._shared:
            self.leases, self._shared = dict(self.leases), False
        return self.leases

    def _drop(self, name: str) -> None:
        lease = self._leases_to_change().pop(name).lease
        self.annotated -= lease.annotated
        self.silent.pop(name, None)
        self._room.resize(self, -size_of(lease))
        self.revision += 1
