"""Counts the members that go down, by reason. The count outlasts their Leases and their pods."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from weakref import WeakKeyDictionary

from lease_identity.lease import down_note
from lease_identity.lease.lease import Lease
from lease_identity.report.rules import Change, is_loss, may_get_better_note, with_latest_note
from lease_identity.runtime import timing
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.rules.view import View

_DOWN = Series("member_down_total", "Members that this instance saw go down.", by="reason")

# Anyone can write a note, so its reason cannot be a label as it is.
_AS_THEY_ARE = "OOMKilled", "Error", down_note.EVICTED, down_note.NODE_LOST, down_note.PROBE_FAILED
_NO_LOSSES = dict.fromkeys((*_AS_THEY_ARE, down_note.STOPPED, "Unknown", "Other"), 0)


def _reason_of(lease: Lease) -> str:
    if lease.stopped_cleanly:
        return down_note.STOPPED
    if (reason := lease.down_reason) in (None, "Unknown"):
        return "Unknown"
    if reason == down_note.PREEMPTED:
        return down_note.EVICTED
    return reason if reason in _AS_THEY_ARE else "Other"


class Losses:
    def __init__(self, interval: float) -> None:
        self._wait = timing.NOTE_WAIT * interval
        self._counts: WeakKeyDictionary[View, Counter[str]] = WeakKeyDictionary()
        # By the last renewal. The oldest is first.
        self._waiting: dict[tuple[str, str | None], tuple[float, Change]] = {}

    def report(self, changes: Iterable[Change], now: float) -> None:
        """Each loss counts once. So one with no clear reason waits a moment for a better note."""
        for change in changes:
            if (key := (change.lease.uid, change.lease.renew_time)) in self._waiting:
                self._waiting[key] = self._waiting[key][0], change
            elif is_loss(change) and may_get_better_note(change.lease):
                self._waiting[key] = now + self._wait, change
            elif is_loss(change):
                self._count(change)
        for key in [*takewhile(lambda each: self._waiting[each][0] <= now, self._waiting)]:
            self._count(self._waiting.pop(key)[1])

    def samples(self, views: Iterable[View], now: float) -> Iterator[Sample]:
        self.report((), now)
        for view in views:
            yield _DOWN, labels_of(*view.key), _NO_LOSSES | self._counts.get(view, {})

    def _count(self, change: Change) -> None:
        reason = _reason_of(with_latest_note(change.lease, change.view))
        self._counts.setdefault(change.view, Counter())[reason] += 1
