import itertools

import pytest

from lease_identity.core.renewals import Renewals
from lease_identity.core.roster import Roster
from lease_identity.core.state import State
from lease_identity.core.view import Doubt, View
from tests.support.values import EPOCH, at, lease


def new_view(own=None, **roster):
    return View(Roster(10.0, **roster), 10.0, own)


def list_into(view, now, version, *leases, meanwhile=lambda: None):
    view.roster.begin_list(now)
    meanwhile()
    for each in leases:
        view.roster.put_listed(each, at(now))
    view.listed(now, version, at(now))


def event(view, now, value):
    view.roster.put(value, at(now))
    view.event(value, at(now))


def versions(view):
    return {name: each.lease.version for name, each in view.roster.sightings.items()}


def test_nothing_is_current_before_a_list():
    view = new_view()
    event(view, 0, lease())
    assert view.doubt(0) is Doubt.UNLISTED
    list_into(view, 1, 1, lease())
    assert view.doubt(1) is None
    assert view.synced_time == EPOCH + 1


def test_silence_makes_nobody_stale_and_withholds_the_counts():
    view = new_view()
    list_into(view, 0, 1, lease(renewed=-15))
    assert (view.doubt(30), view.doubt(30.1)) == (None, Doubt.SILENT)
    assert view.counts().leases[State.LIVE] == 1


def test_a_late_event_is_news_only_of_its_own_time():
    view = new_view()
    list_into(view, 0, 2, lease("a"), lease("b", version=2))
    event(view, 100, lease("a", renewed=10, version=3))
    assert view.as_of == 11
    assert view.doubt(100) is Doubt.SILENT


def test_lists_come_every_six_intervals_or_after_silence():
    view = new_view()
    list_into(view, 0, 1, lease())
    assert view.next_list_at() == 15
    for now in range(10, 60, 10):
        event(view, now, lease(renewed=now, version=now))
    assert view.next_list_at() == 60


def test_after_a_gap_it_is_current_once_all_are_on_time():
    view = new_view()
    list_into(view, 0, 2, lease("a"), lease("b", version=2))
    list_into(view, 500, 2, lease("a"), lease("b", version=2))
    event(view, 501, lease("a", renewed=501, version=3))
    assert (view.doubt(501), view.synced_time) == (Doubt.SETTLING, EPOCH)
    event(view, 502, lease("b", renewed=502, version=4))
    assert view.doubt(502) is None


@pytest.mark.parametrize("gap", ["silence", "first list retried"])
def test_or_else_after_two_intervals(gap):
    view = new_view()
    if gap == "silence":
        list_into(view, 0, 1, lease())
    else:
        view.list_failed(499)
    for now in (500, 515):
        list_into(view, now, 1, lease())
        assert view.doubt(now) is Doubt.SETTLING
    assert view.next_list_at() == 520
    list_into(view, 520, 1, lease())
    assert view.doubt(520) is None
    assert view.counts().leases[State.STALE] == 1


def test_refused_renewals_withhold_the_counts_though_lists_work():
    own = Renewals(10.0)
    view = new_view(own)
    list_into(view, 0, 1, lease())
    assert view.doubt(0) is Doubt.REFUSED, "an instance must be able to count itself"
    own.succeeded(0, 0)
    own.failed()
    for now in range(15, 100, 15):
        list_into(view, now, 1, lease())
        assert view.doubt(now) is (None if now <= 20 else Doubt.REFUSED)
    own.succeeded(95, 95)
    assert view.doubt(95) is Doubt.SETTLING


def test_a_failure_of_ours_starts_the_holders_chance_over():
    own = Renewals(10.0)
    view = new_view(own)
    own.failed()
    own.succeeded(100, 100)
    list_into(view, 100, 1, lease())
    own.failed()
    list_into(view, 120, 1, lease())
    assert view.doubt(120) is Doubt.SETTLING
    own.succeeded(120, 120)
    for now, doubt in ((139, Doubt.SETTLING), (140, None)):
        list_into(view, now, 1, lease())
        assert view.doubt(now) is doubt


def test_failures_that_never_end_do_not_keep_it_settling_for_ever():
    own = Renewals(10.0)
    view = new_view(own)
    doubts = []
    for now in range(100, 170, 10):
        own.failed()
        own.succeeded(now, now)
        list_into(view, now, 1, lease())
        doubts.append(view.doubt(now))
    assert doubts == [Doubt.SETTLING] * 6 + [None]


def test_a_pause_does_not_end_the_doubt_about_writes():
    own = Renewals(10.0)
    own.failed()
    own.paused()
    view = new_view(own)
    list_into(view, 100, 1, lease())
    assert view.doubt(100) is Doubt.REFUSED


def test_a_paused_holder_still_counts():
    own = Renewals(10.0)
    own.paused()
    view = new_view(own)
    list_into(view, 0, 1, lease())
    assert view.doubt(0) is None


def test_counts():
    view = new_view()
    leases = [lease(str(age), renewed=-age) for age in (1, 30, 100, 3700, 5000)]
    list_into(view, 0, 1, *leases, lease("x", duration=None))
    counts = view.counts()
    assert counts.leases == {"live": 2, "stale": 1, "expired": 2, "invalid": 1}
    assert (counts.on_time, counts.max_overdue) == (1, 1400)


def test_a_list_removes_what_vanished_unseen():
    view = new_view()
    list_into(view, 0, 2, lease("a"), lease("b", version=2))
    list_into(view, 1, 3, lease("a"))
    assert versions(view) == {"a": 1}


def test_events_during_a_list_win_where_they_are_later():
    view = new_view()

    def meanwhile():
        event(view, 0, lease("renewed", version=11))
        event(view, 0, lease("created", version=12))
        view.roster.remove("deleted", 13, 0)
        event(view, 0, lease("late-and-since-deleted", version=5))

    list_into(view, 0, 10, lease("renewed"), lease("deleted"), meanwhile=meanwhile)
    assert versions(view) == {"renewed": 11, "created": 12}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_order_of_the_same_news_gives_the_same_view(order):
    view = new_view()
    news = [
        lambda: event(view, 0, lease(version=2)),
        lambda: event(view, 0, lease(version=3)),
        lambda: view.roster.remove("a", 4, 0),
    ]
    for index in order:
        news[index]()
    assert versions(view) == {}


def test_a_late_event_does_not_undo_a_list():
    view = new_view()
    list_into(view, 0, 10)
    event(view, 1, lease(version=9))
    assert versions(view) == {}


def test_a_list_wins_after_etcd_is_restored():
    view = new_view()
    list_into(view, 0, 900, lease("a", version=900), lease("b", version=800))
    view.roster.remove("c", 901, 1)
    list_into(view, 2, 50, lease("a", version=40), lease("c", version=41))
    event(view, 3, lease("a", renewed=3, version=51))
    assert versions(view) == {"a": 51, "c": 41}


def test_past_the_limit_the_view_is_partial_until_a_list_fits():
    view = new_view(limit=2, own_holder="holder-me")
    list_into(view, 0, 1, *map(lease, "ab"))
    assert view.doubt(0) is None
    list_into(view, 1, 1, *map(lease, "abcd"), lease("me"))
    assert (view.doubt(1), set(versions(view))) == (Doubt.PARTIAL, {"a", "b", "me"})
    for name in "ab":
        view.roster.remove(name, 2, 2)
    assert view.doubt(2) is Doubt.PARTIAL
    list_into(view, 3, 2, lease("c"), lease("me"))
    assert view.doubt(3) is None


def test_the_revision_follows_changes_but_not_renewals():
    view = new_view()
    list_into(view, 0, 2, lease("a"), lease("b", version=2))
    revision = view.revision()
    event(view, 20, lease("a", renewed=20, version=3))
    assert view.revision() == revision
    event(view, 41, lease("a", renewed=41, version=4))
    assert revision != (revision := view.revision()), "b went stale"
    event(view, 42, lease("b", renewed=42, version=5))
    assert revision != (revision := view.revision()), "b is back"
    event(view, 42, lease("b", renewed=42, version=6, labels=(("a", "b"),)))
    assert revision != view.revision(), "b has a new label"
