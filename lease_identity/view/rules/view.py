"""The Leases of one group, and the evidence of whether they can be trusted.

Only updates change a view. To read it, take a `snapshot`.
"""

import math
from collections.abc import Mapping

from lease_identity.hold.rules import WriteProof
from lease_identity.kube.rules import Instant
from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import SYSTEM_NAMESPACES
from lease_identity.runtime import timing
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.snapshot import Current, NotCurrent, Snapshot
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.store import LeaseStore
from lease_identity.view.rules.trust import NotCurrentReason, OwnWrites, gather, why_not_current


class View:
    def __init__(
        self,
        key: GroupKey,
        store: LeaseStore,
        writes: OwnWrites | None,
        namespace_proofs: Mapping[str, WriteProof],
        *,
        discovered: bool,
    ) -> None:
        self.key = key
        self.store = store
        self.discovered = discovered  # No setting names this group.
        self.as_of = -math.inf
        self.synced_time: float | None = None  # The last `as_of` that was current, in server time.
        self.doubt: str | None = None  # How the clocks disagree, while an age is in doubt.
        self._progress = store.progress
        self._interval = store.progress.interval
        self._writes = writes
        self._namespace_proofs = namespace_proofs
        self._doubted: ObservedLease | None = None
        self._synced_as_of = -math.inf
        self._settled_gap_end = -math.inf
        self._late: ObservedLease | None = None  # A member that we wait for after a gap.

    # Reading

    @property
    def proof_there(self) -> WriteProof | None:
        """That Leases can be renewed in its namespace, if our own renewals do not show that."""
        return self._namespace_proofs.get(self.key.namespace)

    @property
    def proofs(self) -> list[WriteProof]:
        own = self._writes.renewals if self._writes else None
        return [each for each in (own, self.proof_there) if each is not None]

    def snapshot(self, now: float) -> Snapshot:
        store, reason = self.store, self.not_current_reason(now)
        if reason is None:
            until = self._progress.silent_at
            return Current(store.frozen(), self.as_of, until, store.revision, self.discovered)
        causes = {
            NotCurrentReason.UNLISTED: self._progress.list_error,
            NotCurrentReason.SILENT: self._progress.list_error,
            NotCurrentReason.REFUSED_THERE: self.proof_there.problem if self.proof_there else None,
            NotCurrentReason.CLOCKS: self.doubt,
        }
        return NotCurrent(reason, causes.get(reason))

    def not_current_reason(self, now: float) -> NotCurrentReason | None:
        evidence = gather(
            self._progress,
            self._writes,
            self.proof_there,
            now,
            settling=self._unsettled_gap_end() is not None,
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
        if self._doubted is None and self._late is None:
            return math.inf
        ends = [
            self._doubt_ends_at(self._doubted) if self._doubted else math.inf,
            self._settles_at(self._wait_start(), self._late) if self._late else math.inf,
        ]
        return min((end for end in ends if end > self._progress.as_of), default=math.inf)

    # Updates

    def catch_up(self, at: Instant) -> None:
        """`GroupViews` calls this after it has changed the store, or the progress."""
        as_of = self._progress.as_of
        if (there := self.proof_there) is not None and there.latest > -math.inf:
            # A fast member would be stale before a trial could show that it is not at fault.
            proven = there.latest + timing.ON_TIME * self.store.shortest_interval
            as_of = min(as_of, proven)
        if as_of > self.as_of:
            self.as_of = as_of
            self.store.judge_at(as_of)

        self._doubted = self._find_doubted()
        # Keep the first cause, so that it is not reported again for each Lease.
        self.doubt = (self.doubt or self._doubted.renewal.doubt) if self._doubted else None
        if why_not_current(gather(self._progress, self._writes, self.proof_there, at.now)):
            self._late = None  # The members cannot be expected to renew yet.
            return
        # After a gap the Leases are old, but their holders are not at fault. Wait for them, once.
        if (gap_end := self._unsettled_gap_end()) is not None:
            # They must be on time when the gap ended, or they would become stale a moment later.
            self._late = self._find_late(max(self.as_of, gap_end))
            if self._late is not None:
                return
            self._settled_gap_end = gap_end
        current = not self.store.overflowed and self._doubted is None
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

    # After a gap

    def _unsettled_gap_end(self) -> float | None:
        gap_end = self._progress.gap_end
        for proof in self.proofs:
            gap_end = max(gap_end, proof.recovered_at)
        return gap_end if gap_end > self._settled_gap_end else None

    def _wait_start(self) -> float:
        """The wait starts again if our own renewal fails, because those of others may fail too.

        It cannot start again forever: a holder whose first try always fails still renews.
        """
        start = gap_end = self._unsettled_gap_end() or 0
        for proof in self.proofs:
            start = max(start, proof.retried_at) if proof.problem is None else math.inf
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
