"""The Leases of one group, and whether they can be trusted.

States are judged at the time of the last update from the API (`as_of`), so an API that is silent
makes no member stale. Ask `not_current_reason` before you publish a number, and publish none if
there is a reason. Only updates change a view. Reading it changes nothing.
"""

import enum
import math
from dataclasses import dataclass

from lease_identity.core import timing
from lease_identity.core.lease import Lease
from lease_identity.core.member import Member, describe
from lease_identity.core.own_writes import OwnWrites
from lease_identity.core.server_time import Instant
from lease_identity.core.state import ObservedLease, State
from lease_identity.core.store import LeaseStore


class NotCurrentReason(enum.StrEnum):
    UNLISTED = "the Leases have not been listed yet"
    SILENT = "there has been no update from the API"
    REFUSED = "our own renewals are failing, so those of other members may be failing too"
    OUTDATED = (
        "the API lists the Leases without our latest renewal; "
        "if etcd was restored from a backup, restart the apiservers"
    )
    CLOCKS = "the clocks disagree, and the members still have time to renew"
    SETTLING = "the API is back, and the members still have time to renew"
    PARTIAL = "the group has more Leases than the view can hold"


@dataclass(frozen=True)
class Counts:
    leases: dict[State, int]
    on_time: int
    max_overdue: float


class View:
    def __init__(self, store: LeaseStore, interval: float, writes: OwnWrites | None = None) -> None:
        self.store = store
        self.as_of = -math.inf
        self.synced_time: float | None = None  # The last `as_of` that was current, in server time.
        self.doubt: str | None = None  # How the clocks disagree, while an age is in doubt.
        self._interval = interval
        self._writes = writes
        self._own = writes.renewals if writes else None
        self._doubted: ObservedLease | None = None
        self._listed_at = -math.inf
        self._synced_as_of = -math.inf
        self._interrupted = False
        self._gap_end = -math.inf  # A gap is a time in which holders may have been unable to renew.
        self._settled_gap_end = -math.inf
        self._late = ""

    # Reading

    def not_current_reason(self, now: float) -> NotCurrentReason | None:
        if reason := self._outage(now):
            return reason
        if self._unsettled_gap_end() is not None:
            return NotCurrentReason.SETTLING
        if self._doubted is not None:
            return NotCurrentReason.CLOCKS
        return NotCurrentReason.PARTIAL if self.store.overflowed else None

    def counts(self) -> Counts:
        at = self.as_of
        leases = dict.fromkeys(State, 0)
        on_time = 0
        earliest_expiry = at
        for observed in self.store.leases.values():
            state = observed.state(at)
            leases[state] += 1
            if state is State.LIVE:
                on_time += observed.on_time(at)
            elif observed.expires_at < earliest_expiry:
                earliest_expiry = observed.expires_at
        return Counts(leases, on_time, max_overdue=at - earliest_expiry)

    def members(self) -> list[Member]:
        leases = self.store.leases
        return [describe(leases[name], self.as_of) for name in sorted(leases)]

    def next_list_at(self) -> float:
        due = min(
            self._listed_at + timing.LIST_PERIOD * self._interval,
            self.as_of + timing.SILENCE * self._interval,
        )
        if self._doubted is not None:
            due = min(due, self._doubt_ends_at(self._doubted))
        if self._writes is not None and self._writes.need_list():
            due = self._listed_at
        if self._unsettled_gap_end() is not None and self.as_of < self._settles_at():
            return min(due, self._settles_at())
        return due

    # Updates. `GroupViews` calls these after it has changed the store.

    def watched(self, lease: Lease, at: Instant) -> None:
        """A watch sends events in order, so all is known up to the time of this Lease's renewal."""
        # After a silence, events may be a backlog whose stamps only look recent. A LIST ends it.
        if self._is_silent(at.now) or lease.version <= self.store.listed_version:
            return
        written_at = at.whole_second(lease.stamp)
        if written_at is not None and not at.is_before(lease.stamp or 0):
            self._advance(written_at, at.now)

    def listed(self, at: Instant) -> None:
        self._advance(self.store.listed_as_of, at.now)
        self._listed_at = at.now

    def note_gap(self, now: float) -> None:
        self._gap_end = now

    def list_failed(self, now: float) -> None:
        if now - self.as_of >= timing.SILENCE * self._interval:
            self._interrupted = True

    def finish_update(self, at: Instant) -> None:
        self._doubted = self._find_doubted()
        # Keep the first cause, so that it is not reported again for each Lease.
        self.doubt = (self.doubt or self._doubted.renewal.doubt) if self._doubted else None
        if self._outage(at.now):
            return
        # After a gap the Leases are old, but their holders are not at fault. Wait for them, once.
        if (gap_end := self._unsettled_gap_end()) is not None:
            # They must be on time when the gap ended, or they would become stale a moment later.
            if self.as_of < self._settles_at() and not self._all_on_time(max(self.as_of, gap_end)):
                return
            self._settled_gap_end = gap_end
        current = not self.store.overflowed and self._doubted is None
        if current and at.server is not None and self._synced_as_of < self.as_of:
            self._synced_as_of = self.as_of
            self.synced_time = at.server - (at.now - self.as_of)

    def _advance(self, as_of: float, now: float) -> None:
        if as_of <= self.as_of:
            return
        if self._interrupted or self._outage(now) is NotCurrentReason.SILENT:
            self._gap_end = now
        self._interrupted = False
        self.as_of = as_of
        self.store.judge_at(as_of)

    def _outage(self, now: float) -> NotCurrentReason | None:
        if self._listed_at == -math.inf:
            return NotCurrentReason.UNLISTED
        if self._is_silent(now):
            return NotCurrentReason.SILENT
        if self._own is not None and self._own.refused(now):
            return NotCurrentReason.REFUSED
        if self._writes is not None and self._writes.prove_outdated(now):
            return NotCurrentReason.OUTDATED
        return None

    def _is_silent(self, now: float) -> bool:
        return now - self.as_of > timing.CURRENT * self._interval

    def _find_doubted(self) -> ObservedLease | None:
        names = self.store.doubted
        while names:
            observed = self.store.leases.get(names[-1])
            if observed and observed.renewal.doubt and self.as_of <= self._doubt_ends_at(observed):
                return observed
            names.pop()
        return None

    def _doubt_ends_at(self, observed: ObservedLease) -> float:
        """Silence shows that a holder is not live, but never that it is.

        The limit is in our own intervals, so that one Lease cannot hold up the view for long.
        """
        seen_at = observed.renewal.seen_at
        ends_at = max(seen_at + timing.DOUBT * self._interval, observed.live_until)
        return min(ends_at, seen_at + timing.LIVE * self._interval)

    def _unsettled_gap_end(self) -> float | None:
        gap_end = max(self._gap_end, self._own.recovered_at if self._own else -math.inf)
        return gap_end if gap_end > self._settled_gap_end else None

    def _settles_at(self) -> float:
        """The wait starts again if our own renewal fails, because those of others may fail too.

        It cannot start again forever: a holder whose first try always fails still renews.
        """
        start = gap_end = self._unsettled_gap_end() or 0
        if self._own is not None:
            start = math.inf if self._own.last_failed else max(gap_end, self._own.retried_at)
        latest_start = gap_end + timing.SETTLE_RESTARTS * self._interval
        return min(start, latest_start) + timing.SETTLE * self._interval

    def _all_on_time(self, at: float) -> bool:
        # This runs for every event. To avoid a scan, first try the Lease that was late last time.
        leases = self.store.leases
        if self._late in leases and not leases[self._late].on_time(at):
            return False
        self._late = next((name for name, each in leases.items() if not each.on_time(at)), "")
        return not self._late
