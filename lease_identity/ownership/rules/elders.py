"""Elders: members that take keys without a key report. They run release 0.2, and know no roster.

An elder owns a key if it outranks every Lease that says `takes-keys`. It starts to own 3.5 of the
longest interval after its own Lease said so, and by then it has listed the group. So:

- We leave an elder the keys for which it outranks us. We know of it before its wait is over.
- While there is an elder, we wait just as long before we enter the roster. Then it knows of us.

An elder knows no `Role`. It leaves keys to a member that serves only one, so they have no owner.
And after an `ended` note, it takes the keys of a member that lends them.
"""

import math
from typing import NamedTuple

from lease_identity.lease.key_report import read_key_report
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.state import ObservedLease


class Elder(NamedTuple):
    lease: Lease
    interval: float
    seen_at: float  # Its last renewal was sent before this.
    may_own_at: float  # It owns no key of ours before this.

    @property
    def silent_at(self) -> float:
        """Without another renewal, it certainly owns nothing from then on."""
        return self.seen_at + (timing.ON_TIME + timing.HANDOVER) * self.interval


def says_it_may_own(lease: Lease) -> bool:
    return lease.profile.claims_keys and not lease.ended


class Elders:
    def __init__(self, holder: str, interval: float) -> None:
        self.listed_as_of = -math.inf  # Only a LIST proves silence.
        self._holder = holder
        self._interval = interval
        self._present: dict[str, Elder] = {}
        self._vanished: dict[str, Elder] = {}

    @property
    def names(self) -> list[str]:
        return [*self._present]

    @property
    def is_empty(self) -> bool:
        return not self._present

    def at(self, now: float) -> list[Elder]:
        """Those that may own keys. A Lease that is gone cannot be renewed, so it needs no LIST."""
        present = (each for each in self._present.values() if self.listed_as_of <= each.silent_at)
        return [*present, *(each for each in self._vanished.values() if now <= each.silent_at)]

    def next_list_at(self) -> float:
        ends = (each.silent_at for each in self._present.values())
        return min((end for end in ends if end >= self.listed_as_of), default=math.inf)

    def changed(
        self, name: str, observed: ObservedLease | None, may_own_at: float, now: float
    ) -> None:
        """`may_own_at` is for an elder that is new to us."""
        lease, before = observed.lease if observed else None, self._present.pop(name, None)
        if before is not None and _has_vanished(before.lease, lease):
            self._remember(before, now)
        if observed and self._is_elder(observed.lease):
            known = before or self._vanished.get(name)
            if known is not None and self.listed_as_of <= known.silent_at:
                may_own_at = known.may_own_at
            interval = observed.lease.interval or self._interval
            seen_at = observed.renewal.seen_at
            self._present[name] = Elder(observed.lease, interval, seen_at, may_own_at)

    def replaced(self, lease: Lease, at: float) -> None:
        if self._is_elder(lease):
            self._remember(Elder(lease, lease.interval or self._interval, at, -math.inf), at)

    def _is_elder(self, lease: Lease) -> bool:
        is_other = says_it_may_own(lease) and lease.holder != self._holder
        return is_other and read_key_report(lease.profile.key_report) is None

    def _remember(self, elder: Elder, now: float) -> None:
        """It may have renewed just now, unless a LIST has shown that it was no longer on time."""
        was_late = self.listed_as_of > elder.seen_at + timing.ON_TIME * elder.interval
        elder = elder._replace(seen_at=elder.seen_at if was_late else now)
        self._vanished = {
            name: each for name, each in self._vanished.items() if each.silent_at >= now
        }
        earlier = self._vanished.get(elder.lease.name, elder)
        self._vanished[elder.lease.name] = max(earlier, elder, key=lambda each: each.silent_at)


def _has_vanished(before: Lease, after: Lease | None) -> bool:
    """Whether it no longer shows its holder, although the holder did not say that it stopped."""
    if after is None or after.holder != before.holder:
        return True
    # Only the holder renews. So without a renewal, someone else has removed the annotation.
    return not after.profile.takes_keys and after.has_renewal_of(before)
