"""The rule by which release 0.2 owns keys. It follows a view, as the present protocol does.

1. It is announced: its Lease has said for 3.5 intervals that it takes keys.
2. It is informed: its view is current, and its last LIST is at most 3 intervals old.
3. It yields to every rival: each member of higher rank that may still own keys.

The numbers are those of that release, so they do not come from `timing`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.lease.lease import Lease


def _may_own(lease):
    return lease.profile.claims_keys and not lease.ended


@dataclass
class _Streak:
    """Successful requests without a break: each was answered soon after the last one was sent."""

    longest_gap: float
    start: float = math.inf
    latest: float = -math.inf

    @property
    def until(self):
        return self.latest + self.longest_gap

    def extend(self, sent_at, now):
        if now > self.until:
            self.start = now
        self.latest = sent_at


class _Rival(NamedTuple):
    lease: Lease
    seen_at: float
    vanished: bool = False

    @property
    def silent_at(self):
        return self.seen_at + 2.5 * self.lease.interval


class ElderRule:
    def __init__(self, name, holder, interval):
        self.takes_keys = False  # What its Lease should say.
        self.renewals, self._lists = _Streak(2 * interval), _Streak(3 * interval)
        self._name, self._holder, self._interval = name, holder, interval
        self._announced_for, self._in_view = -math.inf, False
        self._rivals, self._vanished = {}, {}

    def decide(self, view, now):
        """Return the names of its rivals, and until when it owns the keys that it wins."""
        cannot_list = view.store.progress.list_error is not None
        self.takes_keys = now <= self._lists.until or (self.takes_keys and not cannot_list)
        is_announced = self._in_view and self._announced_for == self._run_start()
        if view.not_current_reason(now) or not is_announced:
            return [], -math.inf
        rivals = [each.lease.name for each in self._rivals_at(now)]
        return rivals, min(self.renewals.until, self._lists.until)

    def next_change_at(self, now):
        freed = (each.silent_at for each in self._vanished.values())
        moments = (self.renewals.until, self._lists.until, *freed)
        return min((moment for moment in moments if moment >= now), default=math.inf)

    def _rivals_at(self, now):
        rivals = (*self._rivals.values(), *self._vanished.values())
        return [v for v in rivals if (now if v.vanished else self._lists.latest) <= v.silent_at]

    def _run_start(self):
        return max(self.renewals.start, self._lists.start)

    def _shows_us(self, lease):
        return lease is not None and lease.holder == self._holder and _may_own(lease)

    def wrote(self, write, now):
        lease, replaced, sent_at = write
        if not (self._shows_us(replaced) and self._shows_us(lease)):
            self.renewals = _Streak(self.renewals.longest_gap)
        if self._shows_us(lease) and not (replaced and replaced.has_renewal_of(lease)):
            self.renewals.extend(sent_at, now)
        if self._announced_for != (start := self._run_start()):
            interval = max([self._interval, *(v.lease.interval for v in self._rivals_at(now))])
            if self.renewals.latest - start >= 3.5 * interval:
                self._announced_for = start

    # The follower of the view

    def next_list_at(self, progress):
        return progress.listed_as_of + self._interval

    def listed(self, store, now):
        self.changed({self._name, *self._rivals, *store.leases}, store, now)
        self._lists.extend(store.progress.listed_as_of, now)

    def changed(self, names, store, now):
        for name in names:
            observed = store.leases.get(name)
            lease = observed.lease if observed else None
            if name == self._name:
                self._in_view = self._shows_us(lease)
            before = self._rivals.pop(name, None)
            if before is not None and _has_vanished(before.lease, lease):
                self._remember(before, now)
            if lease and _may_own(lease) and lease.holder != self._holder:
                self._rivals[name] = _Rival(lease, observed.renewal.seen_at)

    is_waiting = True

    def watched(self, lease, now):
        pass

    def list_failed(self, now):
        pass

    def _remember(self, rival, now):
        was_late = self._lists.latest > rival.seen_at + 2 * rival.lease.interval
        rival = _Rival(rival.lease, rival.seen_at if was_late else now, vanished=True)
        earlier = self._vanished.get(rival.lease.name, rival)
        self._vanished[rival.lease.name] = max(earlier, rival, key=lambda each: each.silent_at)


def _has_vanished(before, after):
    if after is None or after.holder != before.holder:
        return True
    return not after.profile.takes_keys and after.has_renewal_of(before)
