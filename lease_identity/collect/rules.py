"""When a Lease may be deleted. Both conditions must be true; each guards against another fault."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from lease_identity.hold.rules import Renewals
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.state import ObservedLease, State
from lease_identity.view.rules.store import Progress
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View


@dataclass(frozen=True)
class CollectionRule:
    own_name: str
    own_duration: float
    own: Renewals
    view: View | None = None  # Of the group that this rule is applied to.

    def for_group(self, view: View) -> Self:
        return replace(self, view=view, own_name="" if view.discovered else self.own_name)

    def active(self, view: View, now: float) -> bool:
        if view.read_only:
            return False
        # A partial view is correct for the Leases in it, and only collecting can make it complete.
        reason = view.not_current_reason(now)
        return self.own.on_time(now) and reason in (None, NotCurrentReason.PARTIAL)

    def is_due(self, observed: ObservedLease, now: float) -> bool:
        return now > self.deletable_at(observed) and self.witnessed(observed)

    def deletable_at(self, observed: ObservedLease) -> float:
        """The first condition: when the Lease has lasted for its full duration."""
        if observed.lease.name == self.own_name or observed.lease.deleting:
            return math.inf
        if self.view is not None and not self.view.may_write(observed.lease):
            return math.inf
        if not observed.valid:
            return observed.created_at + self.own_duration
        return max(observed.live_until, observed.expires_at)

    def witnessed(self, observed: ObservedLease) -> bool:
        """The second condition: the Lease did not change while our own renewals succeeded.

        Our renewals show that its holder could have renewed too. This matters because a full etcd
        or a broken webhook refuses all renewals but still accepts DELETE. A webhook may cover only
        some namespaces, so in another namespace its witness must show the same.
        """
        return min(each.latest for each in self._proofs()) >= self._witnessed_at(observed)

    def expected_at(self, observed: ObservedLease, now: float) -> float:
        """When the Lease will be deleted, if nothing changes."""
        witnessed_at = min(self._witnessed_at(observed), now + self._witness_time(observed))
        return max(now, self.deletable_at(observed), witnessed_at)

    def _witnessed_at(self, observed: ObservedLease) -> float:
        run_start = max(each.run_start for each in self._proofs())
        return max(observed.renewal.seen_at, run_start) + self._witness_time(observed)

    def _proofs(self) -> list[Renewals]:
        witness = self.view and self.view.witness
        return [self.own, witness.renewals] if witness else [self.own]

    def _witness_time(self, observed: ObservedLease) -> float:
        """Longer than a running holder would stay silent."""
        lease, shortest = observed.lease, timing.REQUIRED_SILENCE * self.own.interval
        if lease.interval and timing.LIVE * lease.interval <= (lease.duration or 0):
            return max(shortest, timing.REQUIRED_SILENCE * lease.interval)
        if observed.renewal.back_dated and not lease.interval:
            return shortest
        # Other software wrote it. We know only that its holder must renew within the duration.
        return max(shortest, (observed.valid and lease.duration) or self.own_duration)


class AnsweredDeletions:
    """The versions that the API has answered a DELETE for, although they are still in the view.

    The Lease had changed, or a finalizer keeps it. Either way a newer version is on its way, and
    another DELETE would be wasted. A later LIST has that newer version. If it still has the old
    one, etcd was restored from a backup, so an answer counts only until the next LIST.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._answered_at: dict[tuple[str, int], float] = {}

    def __contains__(self, lease: Lease) -> bool:
        answered_at = self._answered_at.get((lease.uid, lease.resource_version))
        return answered_at is not None and answered_at >= self._progress.listed_as_of

    def add(self, lease: Lease, now: float) -> None:
        self._answered_at[lease.uid, lease.resource_version] = now

    def forget_outdated(self) -> None:
        since = self._progress.listed_as_of
        self._answered_at = {key: at for key, at in self._answered_at.items() if at >= since}


def why_prunable(observed: ObservedLease, at: float, names: Collection[str]) -> str | None:
    """`ended`, or else the state of a Lease to delete. With `names`, only those are deleted."""
    lease, state = observed.lease, observed.state(at)
    if state is State.LIVE or (names and lease.name not in names):
        return None
    if lease.ended:
        return "ended"
    return state if names or state is State.EXPIRED else None


def silence_needed(observed: ObservedLease) -> float:
    """How long the Lease must stay without a renewal, while it can be written.

    A Lease also expires if the API refuses its renewals. A holder that runs then retries this soon.
    """
    return 0 if observed.lease.ended else timing.SETTLE * observed.interval
