import itertools
import pickle

import pytest

from lease_identity.hold.rules import WriteProof
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import State
from lease_identity.view.rules.trust import NotCurrentReason
from tests.support.values import EPOCH, at, lease
from tests.support.views import current, new_view


def versions(view):
    return {name: each.lease.resource_version for name, each in view.store.leases.items()}


def test_nothing_is_current_before_a_list():
    view, feed = new_view()
    feed.event(0, lease())
    assert view.not_current_reason(0) is NotCurrentReason.UNLISTED
    feed.list(1, 1, lease())
    assert view.not_current_reason(1) is None
    assert view.synced_time == EPOCH + 1


def test_silence_makes_nobody_stale_and_withholds_the_counts():
    view, feed = new_view()
    feed.list(0, 1, lease(renewed=-15))
    assert (view.not_current_reason(30), view.not_current_reason(30.1)) == (
        None,
        NotCurrentReason.SILENT,
    )
    assert current(view).counts().leases[State.LIVE] == 1


def test_a_late_event_updates_the_view_only_to_its_own_time():
    view, feed = new_view()
    feed.list(0, 2, lease("a"), lease("b", version=2))
    feed.event(30, lease("a", renewed=10, version=3))
    assert view.as_of == 11
    assert view.not_current_reason(42) is NotCurrentReason.SILENT


def test_only_a_list_ends_a_silence():
    view, feed = new_view()
    feed.list(0, 1, lease())
    feed.event(100, lease(renewed=100, version=2))
    assert (view.not_current_reason(100), feed.views.next_list_at()) == (
        NotCurrentReason.SILENT,
        15,
    )
    feed.list(100, 2, lease(renewed=100, version=2))
    assert view.not_current_reason(100) is None


def test_lists_come_every_six_intervals_or_after_silence():
    _, feed = new_view()
    feed.list(0, 1, lease())
    assert feed.views.next_list_at() == 15
    for now in range(10, 60, 10):
        feed.event(now, lease(renewed=now, version=now))
    assert feed.views.next_list_at() == 60


def test_after_a_gap_it_is_current_once_all_are_on_time():
    view, feed = new_view()
    feed.list(0, 2, lease("a"), lease("b", version=2))
    feed.list(500, 2, lease("a"), lease("b", version=2))
    feed.event(501, lease("a", renewed=501, version=3))
    assert (view.not_current_reason(501), view.synced_time) == (NotCurrentReason.SETTLING, EPOCH)
    feed.event(502, lease("b", renewed=502, version=4))
    assert view.not_current_reason(502) is None


@pytest.mark.parametrize("gap", ["silence", "first list retried"])
def test_after_a_gap_it_is_current_after_two_intervals_at_most(gap):
    view, feed = new_view()
    if gap == "silence":
        feed.list(0, 1, lease())
    else:
        feed.views.progress.list_failed(499)
    for now in (500, 515):
        feed.list(now, 1, lease())
        assert view.not_current_reason(now) is NotCurrentReason.SETTLING
    assert feed.views.next_list_at() == 520
    feed.list(520, 1, lease())
    assert view.not_current_reason(520) is None
    assert current(view).counts().leases[State.STALE] == 1


def test_refused_renewals_withhold_the_counts_though_lists_work():
    own = WriteProof(10.0)
    view, feed = new_view(own)
    feed.list(0, 1, lease())
    assert view.not_current_reason(0) is NotCurrentReason.REFUSED, (
        "an instance must be able to count itself"
    )
    own.succeeded(0, 0)
    own.failed("refused")
    for now in range(15, 100, 15):
        feed.list(now, 1, lease())
        assert view.not_current_reason(now) is (None if now <= 20 else NotCurrentReason.REFUSED)
    own.succeeded(95, 95)
    assert view.not_current_reason(95) is NotCurrentReason.SETTLING


def test_an_outage_may_have_been_missed_during_a_short_freeze():
    own = WriteProof(10.0)
    view, feed = new_view(own)
    own.succeeded(0, 0)
    feed.list(0, 1, lease(renewed=-9))
    own.succeeded(25, 25)
    feed.list(25, 1, lease(renewed=-9))
    assert view.not_current_reason(25) is NotCurrentReason.SETTLING


def test_our_own_failure_restarts_the_wait_for_other_holders():
    own = WriteProof(10.0)
    view, feed = new_view(own)
    own.failed("refused")
    own.succeeded(100, 100)
    feed.list(100, 1, lease())
    own.failed("refused")
    feed.list(120, 1, lease())
    assert view.not_current_reason(120) is NotCurrentReason.SETTLING
    own.succeeded(120, 120)
    for now, reason in ((139, NotCurrentReason.SETTLING), (140, None)):
        feed.list(now, 1, lease())
        assert view.not_current_reason(now) is reason


def test_failures_that_never_end_do_not_keep_it_settling_forever():
    own = WriteProof(10.0)
    view, feed = new_view(own)
    reasons = []
    for now in range(100, 170, 10):
        own.failed("refused")
        own.succeeded(now, now)
        feed.list(now, 1, lease())
        reasons.append(view.not_current_reason(now))
    assert reasons == [NotCurrentReason.SETTLING] * 6 + [None]


def test_a_pause_does_not_end_the_record_of_failed_writes():
    own = WriteProof(10.0)
    own.failed("refused")
    own.paused()
    view, feed = new_view(own)
    feed.list(100, 1, lease())
    assert view.not_current_reason(100) is NotCurrentReason.REFUSED


def test_a_paused_holder_still_counts():
    own = WriteProof(10.0)
    own.paused()
    view, feed = new_view(own)
    feed.list(0, 1, lease())
    assert view.not_current_reason(0) is None


def test_counts():
    view, feed = new_view()
    leases = [lease(str(age), renewed=-age) for age in (1, 30, 100, 3700, 5000)]
    feed.list(0, 1, *leases, lease("x", duration=None))
    counts = current(view).counts()
    assert counts.leases == {"live": 2, "stale": 1, "expired": 2, "invalid": 1}
    assert (counts.on_time, counts.max_overdue) == (1, 1400)


def test_a_list_removes_leases_whose_deletion_was_missed():
    view, feed = new_view()
    feed.list(0, 2, lease("a"), lease("b", version=2))
    feed.list(1, 3, lease("a"))
    assert versions(view) == {"a": 1}


def test_events_during_a_list_win_if_they_are_later():
    view, feed = new_view()

    def meanwhile():
        feed.event(0, lease("renewed", version=11))
        feed.event(0, lease("created", version=12))
        feed.deletion(0, "deleted", 13)
        feed.event(0, lease("late-and-since-deleted", version=5))

    feed.list(0, 10, lease("renewed"), lease("deleted"), meanwhile=meanwhile)
    assert versions(view) == {"renewed": 11, "created": 12}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_order_of_the_same_events_gives_the_same_view(order):
    view, feed = new_view()
    events = [
        lambda: feed.event(0, lease(version=2)),
        lambda: feed.event(0, lease(version=3)),
        lambda: feed.deletion(0, "a", 4),
    ]
    for index in order:
        events[index]()
    assert versions(view) == {}


def test_a_late_event_does_not_undo_a_list():
    view, feed = new_view()
    feed.list(0, 10)
    feed.event(1, lease(version=9))
    assert versions(view) == {}


def test_a_list_wins_after_etcd_is_restored():
    view, feed = new_view()
    feed.list(0, 900, lease("a", version=900), lease("b", version=800))
    feed.deletion(1, "c", 901)
    feed.list(2, 50, lease("a", version=40), lease("c", version=41))
    feed.event(3, lease("a", renewed=3, version=51))
    assert versions(view) == {"a": 51, "c": 41}


def test_past_the_limit_the_view_is_partial_until_a_list_fits(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.room.MOST_LEASES_IN_GROUP", 2)
    view, feed = new_view(own_holder="holder-me")
    feed.list(0, 1, *map(lease, "ab"))
    assert view.not_current_reason(0) is None
    feed.list(1, 1, *map(lease, "abcd"), lease("me"))
    assert (view.not_current_reason(1), set(versions(view))) == (
        NotCurrentReason.PARTIAL,
        {"a", "b", "me"},
    )
    for name in "ab":
        feed.deletion(2, name, 2)
    assert view.not_current_reason(2) is NotCurrentReason.PARTIAL
    feed.list(3, 2, lease("c"), lease("me"))
    assert view.not_current_reason(3) is None


def test_the_revision_follows_changes_but_not_renewals():
    view, feed = new_view()
    feed.list(0, 2, lease("a"), lease("b", version=2))
    revision = view.store.revision
    feed.event(20, lease("a", renewed=20, version=3))
    assert view.store.revision == revision
    feed.event(41, lease("a", renewed=41, version=4))
    assert revision != (revision := view.store.revision), "b went stale"
    feed.event(42, lease("b", renewed=42, version=5))
    assert revision != (revision := view.store.revision), "b is back"
    feed.event(42, lease("b", renewed=42, version=6, labels=(("a", "b"),)))
    assert revision != view.store.revision, "b has a new label"


def state_of(view):
    view.store.frozen()  # Otherwise the store notes that its next change needs a copy.
    return pickle.dumps(view)


def test_reading_changes_nothing():
    own = WriteProof(10.0)
    view, feed = new_view(own)
    steps = [
        lambda: own.succeeded(0, 0),
        lambda: feed.list(0, 2, lease("a"), lease("b", version=2)),
        lambda: feed.event(45, lease("a", renewed=45, version=3)),
        lambda: own.failed("refused"),
        lambda: feed.list(500, 3, lease("a", renewed=45, version=3)),
        lambda: own.succeeded(501, 501),
        lambda: feed.event(501, lease("a", renewed=501, version=4)),
        lambda: own.failed("refused"),
        lambda: own.succeeded(530, 530),
    ]
    reasons = set()
    for step in steps:
        step()
        before = state_of(view)
        reasons |= {view.not_current_reason(now) for now in (0, 45, 501, 525, 530, 9999)}
        if isinstance(snapshot := view.snapshot(view.as_of), Current):
            snapshot.counts(), snapshot.members()
        feed.views.next_list_at()
        assert state_of(view) == before
    assert {reason.name for reason in reasons - {None}} >= {
        "UNLISTED",
        "SILENT",
        "REFUSED",
        "SETTLING",
    }
    assert None in reasons


def test_only_a_watched_renewal_moves_the_view_forward():
    view, feed = new_view()
    feed.list(0, 2, lease("a"), lease("b", version=2))
    feed.deletion(10, "b", 3)
    feed.views.apply(lease("a", renewed=11, version=4), at(11), watched=False)
    assert (view.as_of, versions(view)) == (0, {"a": 4})
    feed.event(12, lease("a", renewed=11, version=4))
    assert view.as_of == 12


def test_deleting_the_last_late_lease_ends_the_wait_after_a_gap():
    view, feed = new_view()
    feed.list(0, 1, lease("late"))
    feed.list(500, 2, lease("late"), lease("back", renewed=500, version=2))
    assert view.not_current_reason(500) is NotCurrentReason.SETTLING
    feed.deletion(501, "late", 3)
    assert view.not_current_reason(501) is None
