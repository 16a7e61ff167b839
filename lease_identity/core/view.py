"""A group's roster, and whether it may be believed.

States are judged as of the last news from the API, not as of now, so that silence makes nobody
stale. Whoever publishes a number asks `doubt` first, and publishes none where there is one.
"""

import enum
import math
from dataclasses import dataclass

from lease_identity.core.lease import Lease
from lease_identity.core.member import Member, describe
from lease_identity.core.renewals import Renewals
from lease_identity.core.roster import Roster
from lease_identity.core.state import Instant, State, date_whole_second

LIST_INTERVALS = 6
SILENCE_INTERVALS = 1.5
CURRENT_INTERVALS = 3
SETTLE_INTERVALS = 2
_RESTART_INTERVALS = 4


class Doubt(enum.StrEnum):
    UNLISTED = "the Leases have not been listed yet"
    SILENT = "nothing has been heard from the API"
    REFUSED = "our own renewals do not get through, so others' may not either"
    SETTLING = "the API is back, and holders are getting their chance to renew"
    PARTIAL = "the group has more Leases than the view can hold"


@dataclass(frozen=True)
class Counts:
    leases: dict[State, int]
    on_time: int
    max_overdue: float


class View:
    def __init__(self, roster: Roster, interval: float, own: Renewals | None = None) -> None:
        self.roster = roster
        self.as_of = -math.inf
        self.synced_time: float | None = None  # Server time of the last `as_of` beyond doubt.
        self._interval = interval
        self._own = own
        self._listed_at = -math.inf
        self._interrupted = False
        self._gap_end = -math.inf
        self._settled_gap_end = -math.inf
        self._late = ""

    def event(self, lease: Lease, at: Instant) -> None:
        """A watch delivers in order, so all is known up to the moment of this Lease's renewal."""
        if self._listed_at == -math.inf or lease.version <= self.roster.listed_version:
            return
        written_at = date_whole_second(lease.stamp, at)
        if written_at is not None:
            self._advance(written_at, at)

    def listed(self, sent_at: float, version: int, at: Instant) -> None:
        self.roster.end_list(version)
        self._advance(sent_at, at)
        self._listed_at = at.now
        self._note_sync(at)

    def list_failed(self, now: float) -> None:
        if now - self.as_of >= SILENCE_INTERVALS * self._interval:
            self._interrupted = True

    def next_list_at(self) -> float:
        due = min(
            self._listed_at + LIST_INTERVALS * self._interval,
            self.as_of + SILENCE_INTERVALS * self._interval,
        )
        if self._unsettled_gap_end() is not None and self.as_of < self._settles_at():
            return min(due, self._settles_at())
        return due

    def doubt(self, now: float) -> Doubt | None:
        """Why the view is not current, or None where it is."""
        if self._listed_at == -math.inf:
            return Doubt.UNLISTED
        if now - self.as_of > CURRENT_INTERVALS * self._interval:
            return Doubt.SILENT
        if self._own is not None and self._own.refused(now):
            return Doubt.REFUSED
        if not self._settle():
            return Doubt.SETTLING
        return Doubt.PARTIAL if self.roster.overflowed else None

    def revision(self) -> int:
        return self.roster.revision(self.as_of)

    def counts(self) -> Counts:
        at = self.as_of
        leases = dict.fromkeys(State, 0)
        on_time = 0
        earliest_expiry = at
        for sighting in self.roster.sightings.values():
            state = sighting.state(at)
            leases[state] += 1
            if state is State.LIVE:
                on_time += sighting.on_time(at)
            elif sighting.expires_at < earliest_expiry:
                earliest_expiry = sighting.expires_at
        return Counts(leases, on_time, max_overdue=at - earliest_expiry)

    def members(self) -> list[Member]:
        sightings = self.roster.sightings
        return [describe(sightings[name], self.as_of) for name in sorted(sightings)]

    def _advance(self, as_of: float, at: Instant) -> None:
        if as_of <= self.as_of:
            return
        silent = at.now - self.as_of > CURRENT_INTERVALS * self._interval
        if self._interrupted or (silent and self._listed_at != -math.inf):
            self._gap_end = at.now
        self._interrupted = False
        self.as_of = as_of
        self._note_sync(at)

    def _note_sync(self, at: Instant) -> None:
        if at.server is not None and self.doubt(at.now) is None:
            self.synced_time = at.server - (at.now - self.as_of)

    def _unsettled_gap_end(self) -> float | None:
        gap_end = max(self._gap_end, self._own.recovered_at if self._own else -math.inf)
        return gap_end if gap_end > self._settled_gap_end else None

    def _settles_at(self) -> float:
        """A chance to renew is none where our own writes fail in it, so it starts over.

        Not for ever, though: a writer whose every first try fails still gets through.
        """
        start = gap_end = self._unsettled_gap_end() or 0
        if self._own is not None:
            start = math.inf if self._own.last_failed else max(gap_end, self._own.retried_at)
        latest_start = gap_end + _RESTART_INTERVALS * self._interval
        return min(start, latest_start) + SETTLE_INTERVALS * self._interval

    def _settle(self) -> bool:
        """After a gap the Leases are old through no fault of their holders; wait that out, once."""
        gap_end = self._unsettled_gap_end()
        if gap_end is None:
            return True
        # On time when the gap ended, not at some earlier `as_of`: or else they go stale next.
        if self.as_of >= self._settles_at() or self._all_on_time(max(self.as_of, gap_end)):
            self._settled_gap_end = gap_end
            return True
        return False

    def _all_on_time(self, at: float) -> bool:
        # Asked at every event, so the Lease that was late last time is tried before any scan.
        sightings = self.roster.sightings
        if self._late in sightings and not sightings[self._late].on_time(at):
            return False
        self._late = next((name for name, each in sightings.items() if not each.on_time(at)), "")
        return not self._late
