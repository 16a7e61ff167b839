"""When a member may own keys. Three conditions together give each key at most one owner.

1. It is announced: its Lease has said for long enough that it takes keys.
2. It is informed: its view is current, and its last LIST is recent.
3. It yields to every rival: each member of higher rank that may still own keys.

A member that is announced is in every recent LIST. So of two members that both meet the first two
conditions, the lower one knows the higher one, and yields.

Only a LIST proves that a member is absent or silent, because a watch can be late or lose events
without saying so. No wall clock is used: every time here is on our monotonic clock.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b  # It takes half the time of SHA-256 for a short text.
from typing import NamedTuple

from lease_identity.hold.rules import Write
from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import to_bytes
from lease_identity.runtime import timing
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.store import LeaseStore, Progress
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View


def seed_of(lease_name: str) -> bytes:
    """A member's rank for a key is the BLAKE2b-512 of `LEASE-NAME/KEY`. The highest wins."""
    return to_bytes(f"{lease_name}/")


class Share(NamedTuple):
    """It stays safe until `until`, whatever happens meanwhile. So any thread may keep one."""

    seed: bytes = b""
    rivals: frozenset[bytes] = frozenset()  # The seeds of the other members that may own keys.
    until: float = -math.inf

    def includes(self, key: str) -> bool:
        if not self.seed:
            return False
        text = to_bytes(key)
        rank = blake2b(self.seed + text).digest()
        # A rival with the same rank is our predecessor under a stable id.
        return all(blake2b(rival + text).digest() < rank for rival in self.rivals)


NO_SHARE = Share()

DRAINING = "it is draining"


class Decision(NamedTuple):
    share: Share = NO_SHARE
    why_no_share: str | None = NotCurrentReason.UNLISTED
    revision: int = 0  # Changes whenever the answer for some key may have changed.
    takes_keys: bool = False  # What our Lease should say.


def may_own(lease: Lease) -> bool:
    return lease.profile.claims_keys and not lease.ended


@dataclass
class _Streak:
    """Successful requests without a break: each was answered soon after the last one was sent."""

    longest_gap: float
    start: float = math.inf
    latest: float = -math.inf

    @property
    def until(self) -> float:
        return self.latest + self.longest_gap

    def extend(self, sent_at: float, now: float) -> None:
        if now > self.until:
            self.start = now
        self.latest = sent_at

    def end(self) -> None:
        self.start, self.latest = math.inf, -math.inf


class _Rival(NamedTuple):
    lease: Lease
    interval: float
    seen_at: float  # Its last renewal was sent before this.
    vanished: bool = False

    @property
    def silent_at(self) -> float:
        """Without another renewal, it certainly owns nothing from then on."""
        return self.seen_at + (timing.ON_TIME + timing.HANDOVER) * self.interval


class OwnershipRule:
    def __init__(self, group: str, name: str, holder: str, interval: float) -> None:
        self.wanted = False  # Whether the program uses keys. Any thread may set it.
        self._group = group
        self._name = name
        self._holder = holder
        self._interval = interval
        self._renewals = _Streak(timing.ON_TIME * interval)
        self._lists = _Streak(timing.CURRENT * interval)
        self._announced_for = -math.inf  # The start of the run that was long enough.
        self._in_view = False  # Whether the view shows our Lease, and that we take keys.
        self._rivals: dict[str, _Rival] = {}
        self._vanished: dict[str, _Rival] = {}

    # Reading

    def decide(self, before: Decision, view: View, now: float, *, draining: bool) -> Decision:
        share, why = NO_SHARE, DRAINING if draining else self._why_no_share(view, now)
        if why is None:
            rivals = frozenset(seed_of(each.lease.name) for each in self._rivals_at(now))
            until = min(self._renewals.until, self._informed_until(view, now))
            share = Share(seed_of(self._name), rivals, until)
        # If the old share ran out before this one came, `owns()` may have been false in between.
        lapsed = before.share is not NO_SHARE and now > before.share.until
        changed = lapsed or (share.seed, share.rivals) != (before.share.seed, before.share.rivals)
        # A member that cannot list must give its keys up, or nobody would serve them. After a
        # freeze the last LIST is old too, but the next one may well succeed.
        cannot_list = view.store.progress.list_error is not None or view.store.overflowed
        takes_keys = self.wanted and now <= self._lists.until
        takes_keys |= before.takes_keys and not cannot_list
        return Decision(share, why, before.revision + changed, takes_keys)

    def next_list_at(self, progress: Progress) -> float:
        period = timing.KEY_LIST_PERIOD * self._interval
        return progress.listed_as_of + period if self.wanted else math.inf

    def next_change_at(self, now: float) -> float:
        """When the share may change by time alone."""
        freed = (each.silent_at for each in self._vanished.values())
        moments = (self._renewals.until, self._lists.until, *freed)
        return min((moment for moment in moments if moment >= now), default=math.inf)

    def _why_no_share(self, view: View, now: float) -> str | None:
        if not self.wanted:
            return "it has not asked for keys yet; call owns() or ownership_changes()"
        if now > self._informed_until(view, now):
            snapshot, late = view.snapshot(now), "the Leases could not be listed on time"
            return late if isinstance(snapshot, Current) else str(snapshot)
        if self._renewals.until < now and self._renewals.start != math.inf:
            return "its Lease was not renewed on time"
        if now <= self._renewals.until and self._is_announced():
            return None
        return "its Lease is new, was late or was changed; it waits until the others know about it"

    def _informed_until(self, view: View, now: float) -> float:
        return -math.inf if view.not_current_reason(now) else self._lists.until

    def _is_announced(self) -> bool:
        return self._in_view and self._announced_for == self._run_start()

    def _rivals_at(self, now: float) -> list[_Rival]:
        rivals = (*self._rivals.values(), *self._vanished.values())
        return [each for each in rivals if not self._is_silent(each, now)]

    def _is_silent(self, rival: _Rival, now: float) -> bool:
        # A Lease that is gone cannot be renewed, and a new one must be announced again.
        return (now if rival.vanished else self._lists.latest) > rival.silent_at

    def _run_start(self) -> float:
        """After a break in our LISTs we wait too: a rival's Lease may have come and gone."""
        return max(self._renewals.start, self._lists.start)

    # Updates

    def wrote(self, write: Write, now: float) -> None:
        lease, replaced, sent_at = write
        if not (self._shows_us(replaced) and self._shows_us(lease)):
            self._renewals.end()
        # If our wall clock stands still, the others see no renewal.
        if self._shows_us(lease) and not (replaced and replaced.has_renewal_of(lease)):
            self._renewals.extend(sent_at, now)
        if self._announced_for != (start := self._run_start()):
            # The slowest rival has the oldest LIST. One that joins later will list after this.
            interval = max([self._interval, *(each.interval for each in self._rivals_at(now))])
            if self._renewals.latest - start >= (timing.CURRENT + timing.HANDOVER) * interval:
                self._announced_for = start

    def listed(self, store: LeaseStore, now: float) -> None:
        self.changed({self._name, *self._rivals, *store.leases}, store, now)
        if not store.overflowed:
            self._lists.extend(store.progress.listed_as_of, now)

    def changed(self, names: Iterable[str], store: LeaseStore, now: float) -> None:
        """The Leases with these names may have changed, or may be gone."""
        for name in names:
            observed = store.leases.get(name)
            lease = observed.lease if observed else None
            if name == self._name:
                self._in_view = self._shows_us(lease)
            before = self._rivals.pop(name, None)
            if before is not None and _has_vanished(before.lease, lease):
                self._remember(before, now)
            if observed and may_own(observed.lease) and observed.lease.holder != self._holder:
                interval = observed.lease.interval or self._interval
                self._rivals[name] = _Rival(observed.lease, interval, observed.renewal.seen_at)

    def _shows_us(self, lease: Lease | None) -> bool:
        if lease is None:
            return False
        return (lease.holder, lease.group) == (self._holder, self._group) and may_own(lease)

    def _remember(self, rival: _Rival, now: float) -> None:
        """It may have renewed just now, unless a LIST has shown that it was no longer on time."""
        was_late = self._lists.latest > rival.seen_at + timing.ON_TIME * rival.interval
        rival = rival._replace(seen_at=rival.seen_at if was_late else now, vanished=True)
        self._vanished = {
            name: each for name, each in self._vanished.items() if each.silent_at >= now
        }
        earlier = self._vanished.get(rival.lease.name, rival)
        self._vanished[rival.lease.name] = max(earlier, rival, key=lambda each: each.silent_at)


def _has_vanished(before: Lease, after: Lease | None) -> bool:
    """Whether it no longer shows its holder, although the holder did not say that it stopped."""
    if after is None or after.holder != before.holder:
        return True
    # Only the holder renews. So without a renewal, someone else has removed the annotation.
    return not after.profile.takes_keys and after.has_renewal_of(before)
