"""The table that says when a view is current, and the snapshots that follow from it."""

import itertools

import pytest

from lease_identity.hold.rules import Standing, WriteProof
from lease_identity.view.rules.snapshot import Current, NotCurrent, still
from lease_identity.view.rules.trust import Evidence, NotCurrentReason, why_not_current
from tests.support.values import lease
from tests.support.views import current, new_view

DOUBTS = {
    "UNLISTED": {"listed": False},
    "SILENT": {"silent": True},
    "REFUSED": {"own_writes": Standing.REFUSED},
    "RELABELLED": {"relabelled": True},
    "OUTDATED": {"own_write_missing": True, "own_writes": Standing.WORKING},
    "TRIAL_FAILED": {"trial_failed": True},
    "SETTLING": {"settling": True},
    "CLOCKS": {"in_doubt": True},
    "PARTIAL": {"overflowed": True},
    "UNTRIED": {"untried": True},
}


def test_each_doubt_has_its_reason_and_the_first_one_wins():
    assert why_not_current(Evidence()) is None
    assert DOUBTS.keys() == NotCurrentReason.__members__.keys()
    for first, second in itertools.combinations_with_replacement(DOUBTS, 2):
        assert why_not_current(Evidence(**DOUBTS[second] | DOUBTS[first])).name == first


@pytest.mark.parametrize("missing", [False, True])
def test_a_paused_holder_still_has_a_view(missing):
    assert not why_not_current(Evidence(own_writes=Standing.LAPSED, own_write_missing=missing))


def test_a_snapshot_never_changes_and_ends_by_time_alone():
    view, feed = new_view()
    assert view.snapshot(0) == NotCurrent(NotCurrentReason.UNLISTED)
    feed.list(0, 1, lease("a"))
    first = current(view)
    feed.event(1, lease("a", renewed=1, version=2))
    assert current(view).has_members_of(first)
    feed.event(2, lease("b", renewed=2, version=3))
    feed.deletion(3, "a", 4)

    assert ([*first.leases], [*current(view).leases]) == (["a"], ["b"])
    assert not current(view).has_members_of(first)
    assert (still(first, 30), still(first, 30.1)) == (first, NotCurrent(NotCurrentReason.SILENT))


def test_after_a_changed_group_label_the_members_get_time_to_come_back():
    view, feed = new_view(own := WriteProof(10), "holder-me")

    def renew(now, group):
        own.succeeded(now, now)
        feed.own_write(now, mine := lease("me", renewed=now, version=now + 1, group=group))
        feed.list(now, now + 1, *[mine] * (group == "g"))
        return view.snapshot(now)

    relabelled = NotCurrent(NotCurrentReason.RELABELLED)
    assert isinstance(renew(0, "g"), Current)
    assert [renew(10, "other"), renew(20, "g"), renew(30, "g")] == [relabelled] * 3
    assert isinstance(renew(40, "g"), Current)
