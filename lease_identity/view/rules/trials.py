"""What dry-run renewals have shown about the silent Leases of one group.

Our own renewals show that the API takes writes. But admission may refuse only some Leases: those of
one namespace, or those without some label. Their holders then look dead. So a silent Lease is not
counted as stale, or collected, until a *trial* has shown that this very Lease can be renewed.
"""

import math
from typing import NamedTuple

from lease_identity.runtime import timing
from lease_identity.view.rules.state import ObservedLease, Renewal
from lease_identity.view.rules.store import LeaseStore


class _Result(NamedTuple):
    renewal: Renewal  # The next renewal makes this result void.
    has_passed: bool
    passed_since: float = math.inf  # With no failure since then.
    retry_at: float = math.inf


class Refusal(NamedTuple):
    observed: ObservedLease
    problem: str

    def __str__(self) -> str:
        return f"{self.observed.lease.name}: {self.problem}"


def needs_trial(observed: ObservedLease) -> bool:
    """Only our own Leases are ours to try, and only if their holder may still run."""
    lease = observed.lease
    return lease.annotated and observed.valid and not (lease.ended or lease.released)


class Trials:
    def __init__(self, store: LeaseStore, *, guards_count: bool) -> None:
        self.refusal: Refusal | None = None  # While there is one, no other Lease is tried.
        self.recovered_at = -math.inf
        self.next_at = -math.inf
        self._store = store
        self._guards_count = guards_count
        self._results: dict[str, _Result] = {}
        self._revision = -1

    def holds_up_count(self, observed: ObservedLease) -> bool:
        """Whether only its silence says that the member is down, and no trial has passed."""
        return self._count_depends_on(observed) and not self._has_passed(observed)

    def allows_deletion(self, observed: ObservedLease, at: float) -> bool:
        """If the collector's last trial passes too, a running holder had time to renew between."""
        wait = timing.SETTLE * observed.interval
        return not needs_trial(observed) or self._passed_since(observed) + wait <= at

    def due_at(self, observed: ObservedLease) -> float:
        if self.refusal and self.refusal.observed.renewal is not observed.renewal:
            return math.inf
        if not needs_trial(observed):
            return math.inf
        if result := self._result(observed):
            return result.retry_at
        return min(
            observed.renewal.at + timing.TRIAL_AFTER * observed.interval, observed.live_until
        )

    def due(self, now: float) -> list[ObservedLease]:
        """This scans the group only if something may be due."""
        leases = self._store.leases
        if now < self.next_at and self._revision == self._store.revision:
            return []
        self._results = {name: each for name, each in self._results.items() if name in leases}
        times = [*map(self.due_at, leases.values())]
        # A renewal of a Lease that was tried, or is faster than before, is no new revision.
        latest = now + timing.TRIAL_AFTER * self._store.shortest_interval
        self._revision, self.next_at = self._store.revision, min([latest, *times])
        return [each for each, due_at in zip(leases.values(), times, strict=True) if due_at <= now]

    def passed(self, observed: ObservedLease, now: float) -> None:
        since = min(now, self._passed_since(observed))
        # A holder may be late by itself at first, and be refused when it tries again.
        again_at = observed.live_until - timing.TRIAL_AGAIN * observed.interval
        retry_at = again_at if now < again_at and self._count_depends_on(observed) else math.inf
        self._results[observed.lease.name] = _Result(observed.renewal, True, since, retry_at)
        self.review(now)

    def failed(self, observed: ObservedLease, problem: str | None, now: float, wait: float) -> None:
        """With no `problem`, the Lease has changed or is gone, and the watch will tell us."""
        # Once the member counts as stale, it stays so: it was silent while it could have renewed.
        if problem and now <= observed.live_until:
            self._results.pop(observed.lease.name, None)
        if problem and self.holds_up_count(observed):
            self.refusal = Refusal(observed, problem)
        elif problem:  # Only its collection waits.
            wait = timing.TRIAL_SLOW_RETRY * self._store.progress.interval
        self._results[observed.lease.name] = _Result(
            observed.renewal, self._has_passed(observed), retry_at=now + wait
        )
        self.next_at = min(self.next_at, now + wait)

    def review(self, now: float) -> None:
        """A refusal ends when its Lease passes a trial, is renewed, gets a note, or is deleted."""
        if self.refusal is None:
            return
        refused = self.refusal.observed
        latest = self._store.leases.get(refused.lease.name)
        if not (latest and latest.renewal is refused.renewal and self.holds_up_count(latest)):
            self.refusal, self.recovered_at, self.next_at = None, now, now

    def _result(self, observed: ObservedLease) -> _Result | None:
        result = self._results.get(observed.lease.name)
        return result if result and result.renewal is observed.renewal else None

    def _count_depends_on(self, observed: ObservedLease) -> bool:
        explained = observed.lease.down or observed.renewal.back_dated
        return self._guards_count and needs_trial(observed) and not explained

    def _has_passed(self, observed: ObservedLease) -> bool:
        return (result := self._result(observed)) is not None and result.has_passed

    def _passed_since(self, observed: ObservedLease) -> float:
        return result.passed_since if (result := self._result(observed)) else math.inf
