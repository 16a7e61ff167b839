"""When a Lease may be deleted. Both conditions must be true; each guards against another fault."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from lease_identity.hold.rules import WriteProof
from lease_identity.lease.durations import format_age, format_duration
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.state import ObservedLease, State
from lease_identity.view.rules.store import Progress
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

# How long `prune` watches at most, if it does not know how often the holder renews.
LONGEST_GUESS_SECONDS = 60.0


def _stated_interval(lease: Lease) -> float | None:
    """Only if the Lease lasts long enough for it, as ours do."""
    fits = lease.interval and timing.LIVE * lease.interval <= (lease.duration or 0)
    return lease.interval if fits else None


def _is_planted(observed: ObservedLease) -> bool:
    """Someone wrote an old time, and nothing shows that it has a holder."""
    return observed.renewal.back_dated and not observed.lease.interval


def required_silence(
    observed: ObservedLease, intervals: float, our_interval: float, if_invalid: float
) -> float:
    """Longer than a running holder would stay silent. No Lease is deleted before that."""
    if stated := _stated_interval(observed.lease):
        return intervals * stated
    if _is_planted(observed):
        return timing.REQUIRED_SILENCE * our_interval
    # Other software wrote it. We know only that its holder must renew within the duration.
    return (observed.valid and observed.lease.duration) or if_invalid


@dataclass(frozen=True)
class CollectionRule:
    own_name: str
    own_duration: float
    own: WriteProof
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
        return now > self.deletable_at(observed) and self.was_silent(observed)

    def deletable_at(self, observed: ObservedLease) -> float:
        """The first condition: when the Lease has lasted for its full duration."""
        if observed.lease.name == self.own_name or observed.lease.deleting:
            return math.inf
        if self.view is not None and not self.view.may_write(observed.lease):
            return math.inf
        if not observed.valid:
            return observed.created_at + self.own_duration
        return max(observed.live_until, observed.expires_at)

    def was_silent(self, observed: ObservedLease) -> bool:
        """The second condition: the Lease did not change while our own renewals succeeded.

        Our renewals show that its holder could have renewed too. This matters because a full etcd
        or a broken webhook refuses all renewals but still accepts DELETE. Admission may refuse
        only some Leases, so trial renewals of this one must have passed too.
        """
        if self.own.latest < self._silent_at(observed):
            return False
        if self.view and self.view.trials:
            return self.view.trials.allows_deletion(observed, self.own.latest)
        return True  # This instance makes no trials in that group.

    def expected_at(self, observed: ObservedLease, now: float) -> float:
        """When the Lease will be deleted, if nothing changes."""
        silent_at = min(self._silent_at(observed), now + self._required_silence(observed))
        return max(now, self.deletable_at(observed), silent_at)

    def _silent_at(self, observed: ObservedLease) -> float:
        return max(observed.renewal.seen_at, self.own.run_start) + self._required_silence(observed)

    def _required_silence(self, observed: ObservedLease) -> float:
        intervals, ours = timing.REQUIRED_SILENCE, self.own.interval
        return max(intervals * ours, required_silence(observed, intervals, ours, self.own_duration))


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


def silence_for_prune(observed: ObservedLease, our_interval: float) -> float:
    """A Lease also expires if the API refuses its renewals. A running holder then retries soon."""
    if observed.lease.ended:
        return 0
    return required_silence(observed, timing.SETTLE, our_interval, LONGEST_GUESS_SECONDS)


def why_prune_keeps(
    observed: ObservedLease, at: float, our_interval: float, *, named: bool
) -> str | None:
    """For a Lease that `why_prunable` has chosen."""
    silence, lease = silence_for_prune(observed, our_interval), observed.lease
    if lease.ended or _stated_interval(lease) or _is_planted(observed):
        return None
    doubt = f"its interval is not known, so its holder may be silent for {format_duration(silence)}"
    if not named and observed.valid and (age := at - observed.renewal.at) < silence:
        return f"{doubt}; it last renewed {format_age(age)} ago, so its clock may be behind"
    if silence > LONGEST_GUESS_SECONDS:
        return f"{doubt}; leave it to `run`, or use kubectl delete lease -n {lease.namespace}"
    return None
