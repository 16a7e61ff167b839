"""The Leases of one group, merged from LISTs, watch events and the replies to our own writes.

These race with each other, so the later resourceVersion wins, deletions included. The exception:
a consistent LIST wins over all that came before it was sent, since versions go backwards when etcd
is restored from a backup.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from lease_identity.core.lease import Lease
from lease_identity.core.state import Instant, Sighting, sight

MOST_LEASES = 50_000


class _Deletion(NamedTuple):
    version: int
    heard_at: float


@dataclass
class _Listing:
    sent_at: float
    names: set[str] = field(default_factory=set)
    overflowed: bool = False


class Roster:
    def __init__(
        self, interval: float, own_holder: str | None = None, limit: int | None = None
    ) -> None:
        self.sightings: dict[str, Sighting] = {}
        self.limit = limit or MOST_LEASES
        self.overflowed = False  # Some Leases were left out.
        self.listed_version = 0  # The last LIST covered every change up to this one.
        self._interval = interval
        self._own_holder = own_holder
        self._deletions: dict[str, _Deletion] = {}
        self._listing = _Listing(-math.inf)
        self._revision = 0
        self._judged_at = -math.inf
        self._states_last_until = math.inf

    def put(self, lease: Lease, at: Instant) -> None:
        if lease.version > max(self.listed_version, self._known_version(lease.name)):
            self._store(lease, at)

    def remove(self, name: str, version: int, now: float) -> None:
        """Note that the Lease is gone: this version of it, and all before."""
        if version < self._known_version(name):
            return
        if self.sightings.pop(name, None):
            self._revision += 1
        self._deletions.pop(name, None)
        self._deletions[name] = _Deletion(version, now)
        if len(self._deletions) > self.limit:  # Only a LIST clears them, and LISTs may be failing.
            del self._deletions[next(iter(self._deletions))]

    def begin_list(self, now: float) -> None:
        self._listing = _Listing(now)

    def put_listed(self, lease: Lease, at: Instant) -> None:
        name = lease.name
        known = self.sightings.get(name)
        if lease.version > self._known_version(name, since=self._listing.sent_at) and (
            known is None or (known.lease.version, known.lease.uid) != (lease.version, lease.uid)
        ):
            self._deletions.pop(name, None)
            self._store(lease, at)
        if name in self.sightings:
            self._listing.names.add(name)

    def end_list(self, version: int) -> None:
        listing = self._listing
        for name in self.sightings.keys() - listing.names:
            if self._known_version(name, since=listing.sent_at) <= version:
                del self.sightings[name]
                self._revision += 1
        self._deletions = {
            name: deletion
            for name, deletion in self._deletions.items()
            if deletion.version > version and deletion.heard_at >= listing.sent_at
        }
        self.listed_version = version
        self.overflowed = listing.overflowed
        listing.names.clear()

    def revision(self, at: float) -> int:
        """A number that changes whenever the members, as judged at `at`, may have.

        A plain renewal leaves it alone, so following a large group costs no scan per event.
        """
        self._judged_at = at
        if at > self._states_last_until:
            self._revision += 1
            self._states_last_until = min(
                (sighting.state_until(at) for sighting in self.sightings.values()), default=math.inf
            )
        return self._revision

    def _known_version(self, name: str, since: float = -math.inf) -> int:
        if (sighting := self.sightings.get(name)) is not None:
            return sighting.lease.version if sighting.heard_at >= since else 0
        deletion = self._deletions.get(name)
        return deletion.version if deletion and deletion.heard_at >= since else 0

    def _store(self, lease: Lease, at: Instant) -> None:
        before = self.sightings.get(lease.name)
        ours = lease.holder == self._own_holder
        if before is None and len(self.sightings) >= self.limit:
            self.overflowed = self._listing.overflowed = True
            if not ours:
                return
        after = self.sightings[lease.name] = sight(lease, before, at, self._interval, ours=ours)
        self._states_last_until = min(self._states_last_until, after.state_until(self._judged_at))
        if before is None or self._shown(before) != self._shown(after):
            self._revision += 1

    def _shown(self, sighting: Sighting) -> tuple[object, ...]:
        lease = sighting.lease
        return lease.hostname, lease.holder, lease.labels, sighting.state(self._judged_at)
