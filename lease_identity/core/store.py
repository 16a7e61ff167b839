"""The Leases of one group, merged from LISTs, watch events and the replies to our own writes.

These can arrive in any order, so the later resourceVersion wins, also for deletions. There is one
exception: a consistent LIST wins over everything that arrived before it was sent, because versions
go backwards when etcd is restored from a backup.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lease_identity.core import timing
from lease_identity.core.lease import Lease
from lease_identity.core.server_time import Instant, StampClock
from lease_identity.core.state import ObservedLease, observe

MOST_LEASES = 50_000


class _Deletion(NamedTuple):
    version: int
    heard_at: float


@dataclass
class _Listing:
    sent_at: float
    names: set[str] = field(default_factory=set)
    overflowed: bool = False


class LeaseStore:
    def __init__(self, interval: float, clock: StampClock, own_holder: str | None = None) -> None:
        self.leases: dict[str, ObservedLease] = {}
        self.doubted: list[str] = []  # The Leases whose age may be in doubt.
        self.limit = MOST_LEASES
        self.overflowed = False  # Some Leases were left out.
        self.listed_version = 0  # The last LIST covered every change up to this one.
        self.listed_as_of = -math.inf  # When that LIST was sent.
        # Changes whenever the members may have changed. A renewal alone does not change it, so
        # following a large group does not need a scan for each event.
        self.revision = 0
        self._interval = interval
        self._clock = clock
        self._own_holder = own_holder
        self._deletions: dict[str, _Deletion] = {}
        self._listing = _Listing(-math.inf)
        self._judged_at = -math.inf
        self._states_last_until = math.inf

    def put(self, lease: Lease, at: Instant, sent_at: float | None = None) -> None:
        """For the reply to a write of our own, `sent_at` is when we sent that write."""
        if lease.version > max(self.listed_version, self._known_version(lease.name)):
            self._store(lease, at, sent_at)

    def remove(self, name: str, version: int, now: float) -> None:
        """Note that the Lease is gone: this version of it, and all earlier versions."""
        if version < self._known_version(name):
            return
        if self.leases.pop(name, None):
            self.revision += 1
        self._deletions.pop(name, None)
        self._deletions[name] = _Deletion(version, now)
        if len(self._deletions) > self.limit:  # Only a LIST clears them, and LISTs may be failing.
            del self._deletions[next(iter(self._deletions))]

    def begin_list(self, now: float) -> None:
        self._listing = _Listing(now)

    def put_listed(self, lease: Lease, at: Instant) -> None:
        name = lease.name
        known = self.leases.get(name)
        if lease.version > self._known_version(name, since=self._listing.sent_at) and (
            known is None or (known.lease.version, known.lease.uid) != (lease.version, lease.uid)
        ):
            self._deletions.pop(name, None)
            self._store(lease, at)
        if name in self.leases:
            self._listing.names.add(name)

    def end_list(self, version: int) -> None:
        listing = self._listing
        for name in self.leases.keys() - listing.names:
            if self._known_version(name, since=listing.sent_at) <= version:
                del self.leases[name]
                self.revision += 1
        self._deletions = {
            name: deletion
            for name, deletion in self._deletions.items()
            if deletion.version > version and deletion.heard_at >= listing.sent_at
        }
        self.listed_version, self.listed_as_of = version, listing.sent_at
        self.overflowed = listing.overflowed
        listing.names.clear()

    def judge_at(self, at: float) -> None:
        """Move the time at which states are judged forward."""
        self._judged_at = at
        if at > self._states_last_until:
            self.revision += 1
            self._states_last_until = min(
                (observed.state_until(at) for observed in self.leases.values()), default=math.inf
            )

    def date_again(self, at: Instant) -> None:
        """Date the renewals that we did not see happen again, now that we have a better clock."""
        for before in [each for each in self.leases.values() if not each.renewal.witnessed]:
            lease, then = before.lease, at.rewound(before.renewal.seen_at)
            after = observe(lease, None, then, self._interval, ours=self._is_ours(lease))
            self._keep(before, replace(after, heard_at=before.heard_at))

    def _known_version(self, name: str, since: float = -math.inf) -> int:
        if (observed := self.leases.get(name)) is not None:
            return observed.lease.version if observed.heard_at >= since else 0
        deletion = self._deletions.get(name)
        return deletion.version if deletion and deletion.heard_at >= since else 0

    def _store(self, lease: Lease, at: Instant, since: float | None = None) -> None:
        before, ours = self.leases.get(lease.name), self._is_ours(lease)
        if before is None and len(self.leases) >= self.limit:
            self.overflowed = self._listing.overflowed = True
            if not ours:
                return
        if since is None and self._is_witnessed(lease, before):
            since = self._judged_at
            recent = at.now - since <= timing.CURRENT * self._interval
            if recent and before and lease.stamp is not None and not lease.never_renewed:
                self._clock.note(lease.stamp, self.listed_as_of, at.now)
        at = self._clock.correct(at)
        self._keep(before, observe(lease, before, at, self._interval, since=since, ours=ours))

    def _is_witnessed(self, lease: Lease, before: ObservedLease | None) -> bool:
        """Whether this is a renewal that was written after the last LIST."""
        if self.listed_as_of == -math.inf or lease.version <= self.listed_version:
            return False
        if before is None:  # An edit of its labels can bring an old Lease into the group.
            return lease.stamp is not None and not lease.edited
        return lease.version > before.lease.version and lease.renew_time != before.lease.renew_time

    def _is_ours(self, lease: Lease) -> bool:
        return lease.holder == self._own_holder

    def _keep(self, before: ObservedLease | None, after: ObservedLease) -> None:
        if before is not None and before.lease.profile == after.lease.profile:
            after.lease.profile = before.lease.profile  # Snapshots then share one copy of the data.
        self.leases[after.lease.name] = after
        if after.renewal.doubt and not (before and before.renewal is after.renewal):
            self.doubted.append(after.lease.name)
        self._states_last_until = min(self._states_last_until, after.state_until(self._judged_at))
        if before is None or before.shown(self._judged_at) != after.shown(self._judged_at):
            self.revision += 1
