"""The Leases of one group, and the evidence of whether they can be trusted.

Only updates change a view. To read it, take a `snapshot`.
"""

import math

from lease_identity.kube.rules import Instant
from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import SYSTEM_NAMESPACES
from lease_identity.runtime import timing
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.snapshot import Current, NotCurrent, Snapshot
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.store import LeaseStore
from lease_identity.view.rules.trials import Trials
from lease_identity.view.rules.trust import NotCurrentReason, OwnWrites, gather, why_not_current


class View:
    def __init__(
        self, key: GroupKey, store: LeaseStore, writes: OwnWrites | None, *, discovered: bool
    ) -> None:
        self.key = key
        self.store = store
        self.discovered = discovered  # No setting names this group.
        self.as_of = -math.inf
        self.synced_time: float | None = None  # The last `as_of` that was current, in server time.
        self.doubt: str | None = None  # How the clocks disagree, while an age is in doubt.
        self.trials: Trials | None = None  # Only an instance that collects makes trials.
        self._progress = store.progress
        self._interval = store.progress.interval
        self._writes = writes
        self._doubted: ObservedLease | None = None
        self._synced_as_of = -math.inf
        self._settled_gap_end = -math.inf
        self._late: ObservedLease | None = None  # A member that we wait for after a gap.
        self._is_untried = False
        self._excused: list[tuple[ObservedLease, float]] = []  # Fast members, and until when.

    # Reading

    def snapshot(self, now: float) -> Snapshot:
        store, reason = self.store, self.not_current_reason(now)
        if reason is None:
            until = self._progress.silent_at
            return Current(store.frozen(), self.as_of, until, store.revision, self.discovered)
        causes = {
            NotCurrentReason.UNLISTED: self._progress.list_error,
            NotCurrentReason.SILENT: self._progress.list_error,
            NotCurrentReason.TRIAL_FAILED: str(self.trials.refusal) if self.trials else None,
            NotCurrentReason.CLOCKS: self.doubt,
        }
        return NotCurrent(reason, causes.get(reason))

    def not_current_reason(self, now: float) -> NotCurrentReason | None:
        evidence = gather(
            self._progress,
            self._writes,
            now,
            trial_failed=self._is_refused(),
            untried=self._is_untried,
            settling=bool(self._excused) or self._unsettled_gap_end() is not None,
            in_doubt=self._doubted is not None,
            overflowed=self.store.overflowed,
        )
        return why_not_current(evidence)

    @property
    def read_only(self) -> bool:
        return self.discovered and self.key.namespace in SYSTEM_NAMESPACES

    def may_write(self, lease: Lease) -> bool:
        """Other software uses the group label too. Its Leases are counted, and left alone."""
        return not self.read_only and (lease.annotated or not self.discovered)

    def waits_until(self) -> float:
        """When the members' time to renew is over. Only an update after that ends the wait."""
        if self._doubted is None and self._late is None and not self._excused:
            return math.inf
        ends = [
            self._doubt_ends_at(self._doubted) if self._doubted else math.inf,
            self._settles_at(self._wait_start(), self._late) if self._late else math.inf,
            self._excused[-1][1] if self._excused else math.inf,
        ]
        return min((end for end in ends if end > self._progress.as_of), default=math.inf)

    # Updates

    def catch_up(self, at: Instant) -> None:
        """`GroupViews` calls this after it has changed the store, or the progress."""
        if (as_of := self._progress.as_of) > self.as_of:
            if self._progress.quiet[1] > self.as_of > -math.inf:
                self._excuse_fast_members(*self._progress.quiet)
            self.as_of = as_of
            self.store.judge_at(as_of)
        while self._excused and not self._is_still_excused(*self._excused[-1]):
            self._excused.pop()
        if self.trials is not None:
            self.trials.review(at.now)
            self._is_untried = self._has_untried(self.trials)

        self._doubted = self._find_doubted()
        # Keep the first cause, so that it is not reported again for each Lease.
        self.doubt = (self.doubt or self._doubted.renewal.doubt) if self._doubted else None
        if why_not_current(gather(self._progress, self._writes, at.now)) or self._is_refused():
            self._late = None  # The members cannot be expected to renew yet.
            return
        # After a gap the Leases are old, but their holders are not at fault. Wait for them, once.
        if (gap_end := self._unsettled_gap_end()) is not None:
            # They must be on time when the gap ended, or they would become stale a moment later.
            self._late = self._find_late(max(self.as_of, gap_end))
            if self._late is not None:
                return
            self._settled_gap_end = gap_end
        current = not (self.store.overflowed or self._doubted or self._is_untried or self._excused)
        if current and at.server is not None and self._synced_as_of < self.as_of:
            self._synced_as_of = self.as_of
            self.synced_time = at.server - (at.now - self.as_of)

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

    def _is_refused(self) -> bool:
        return self._is_untried and self.trials is not None and self.trials.refusal is not None

    def _has_untried(self, trials: Trials) -> bool:
        silent = self.store.silent
        while silent:
            name, _ = silent.popitem()
            observed = self.store.leases[name]
            if self.as_of > observed.live_until and trials.holds_up_count(observed):
                silent[name] = None
                return True
        return False

    # After a gap

    def _excuse_fast_members(self, start: float, end: float) -> None:
        """The API told us nothing for a while. An outage that short is a gap only for them."""
        longest = min(self._interval, (end - start) / timing.ON_TIME)
        if self.store.shortest_interval < longest:
            self._excused += [
                (each, end + timing.LIVE * each.interval)
                for each in self.store.leases.values()
                if each.interval < longest and each.live_until > start and not each.on_time(end)
            ]

    def _is_still_excused(self, observed: ObservedLease, until: float) -> bool:
        latest = self.store.leases.get(observed.lease.name)
        if latest is None or latest.lease.down or latest.on_time(self.as_of):
            return False
        return self.as_of < until

    def _unsettled_gap_end(self) -> float | None:
        gap_end = self._progress.gap_end
        if self._writes is not None:
            gap_end = max(gap_end, self._writes.renewals.recovered_at)
        if self.trials is not None:
            gap_end = max(gap_end, self.trials.recovered_at)
        return gap_end if gap_end > self._settled_gap_end else None

    def _wait_start(self) -> float:
        """The wait starts again if our own renewal fails, because those of others may fail too.

        It cannot start again forever: a holder whose first try always fails still renews.
        """
        start = gap_end = self._unsettled_gap_end() or 0
        if own := self._writes.renewals if self._writes else None:
            start = max(start, own.retried_at) if own.problem is None else math.inf
        return min(start, gap_end + timing.SETTLE_RESTARTS * self._interval)

    def _settles_at(self, wait_start: float, observed: ObservedLease) -> float:
        """A slow holder also retries slowly. It gets its own time, unless it was down before."""
        was_live = observed.live_until > self._synced_as_of and not observed.lease.down
        interval = max(self._interval, observed.interval) if was_live else self._interval
        return wait_start + timing.SETTLE * interval

    def _find_late(self, at: float) -> ObservedLease | None:
        leases, start = self.store.leases, self._wait_start()

        def is_late(observed: ObservedLease) -> bool:
            return not observed.on_time(at) and self.as_of < self._settles_at(start, observed)

        # This runs for every event. To avoid a scan, first try the Lease that was late last time.
        if self._late and (latest := leases.get(self._late.lease.name)) and is_late(latest):
            return latest
        return next(filter(is_late, leases.values()), None)
