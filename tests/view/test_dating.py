"""The sources of time disagree. What we saw happen outranks them all."""

import pytest

from lease_identity.kube.rules import Instant, ServerTime
from lease_identity.view.rules.state import StampClock
from lease_identity.view.rules.trust import NotCurrentReason
from tests.support.values import EPOCH, lease
from tests.support.views import current, new_view

WRONG_DATES = [60, 7200, -120, "missing", "frozen"]


def reader(date=0, wall=0):
    """A view whose Date header and own wall clock are this far ahead of the true time."""
    view, feed = new_view()

    def at(now):
        server = ServerTime()
        if date != "missing":
            server.note(EPOCH - 80 if date == "frozen" else (EPOCH + now + date) // 1, now, now)
        return server.instant(now, EPOCH + now + wall)

    feed.at = at
    return view, feed


def states(view, now):
    return view.not_current_reason(now) or {
        each.name: each.state for each in current(view).members()
    }


@pytest.mark.parametrize("date", WRONG_DATES)
def test_with_a_wrong_date_there_is_no_count_until_a_renewal_shows_the_time(date):
    view, feed = reader(date)
    feed.list(0, 2, lease("a", renewed=-5), lease("dead", renewed=-80, version=2))
    assert states(view, 0) is NotCurrentReason.CLOCKS
    assert view.synced_time is None
    running = lease("a", renewed=5, version=3)
    feed.event(5, running)
    for now in (15, 21):
        feed.list(now, 3, running, lease("dead", renewed=-80, version=2))
    assert states(view, 21) == {"a": "live", "dead": "stale"}


@pytest.mark.parametrize("date", [0, *WRONG_DATES])
@pytest.mark.parametrize("stamp_skew", [0, -7200, 7200])
def test_a_renewal_that_the_last_list_did_not_have_is_no_older_than_that_list(date, stamp_skew):
    view, feed = reader(date)
    feed.list(0, 1, lease(renewed=-5, stamp=EPOCH - 5 + stamp_skew))
    feed.list(15, 2, lease(renewed=5, stamp=EPOCH + 5 + stamp_skew, version=2))
    assert states(view, 15) == {"a": "live"}
    assert 0 <= current(view).members()[0].age_seconds <= 15


# The frozen Date is from the moment of the last renewal, so the holder looks live at first.
@pytest.mark.parametrize(("date", "ends_at"), [(-120, 20), ("missing", 20), ("frozen", 40)])
def test_a_dead_holder_is_never_live_and_its_silence_ends_the_doubt(date, ends_at):
    view, feed = reader(date)
    for now in range(0, ends_at + 1, 10):
        feed.list(now, 1, lease(renewed=-80))
        assert states(view, now) is NotCurrentReason.CLOCKS
    feed.list(ends_at + 1, 1, lease(renewed=-80))
    assert states(view, ends_at + 1) == {"a": "stale"}


@pytest.mark.parametrize(
    ("clocks", "fields", "cause"),
    [
        ({"date": "missing"}, {}, "no Date header"),
        ({"date": -120}, {}, "dated 2m after the API's present time"),
        ({"date": 60}, {}, "differ by up to 60s"),
        ({"wall": 60}, {}, "differ by up to 60s"),
        ({}, {"stamp": EPOCH - 60}, "stamp is 60s from its renewTime"),
    ],
)
def test_the_doubt_names_its_cause(clocks, fields, cause):
    view, feed = reader(**clocks)
    feed.list(0, 1, lease(**fields))
    assert cause in view.doubt


@pytest.mark.parametrize(
    ("clocks", "fields"),
    [
        ({}, {"skew": 7200}),
        ({}, {"skew": -7200}),
        ({"wall": 5}, {}),
        ({"date": 60}, {"renewed": -600}),
        ({"date": "missing"}, {"holder": ""}),
        ({"date": "missing"}, {"duration": None}),
    ],
)
def test_a_disagreement_that_changes_no_state_causes_no_doubt(clocks, fields):
    view, feed = reader(**clocks)
    feed.list(0, 1, lease(**fields))
    assert view.not_current_reason(0) is None


def test_one_lease_cannot_keep_the_view_in_doubt_for_more_than_four_intervals():
    view, feed = reader("missing")
    for now in (0, 15, 30, 40):
        feed.list(now, 1, lease(interval=500))
        assert view.not_current_reason(now) is NotCurrentReason.CLOCKS
    feed.list(41, 1, lease(interval=500))
    assert view.not_current_reason(41) is None


def test_a_renewal_during_a_long_silence_may_still_be_in_doubt():
    view, feed = reader()
    feed.list(0, 1, lease())
    feed.list(130, 2, lease(renewed=60, stamp=EPOCH + 180, version=2))
    assert view.not_current_reason(130) is NotCurrentReason.CLOCKS


def test_an_old_lease_that_a_new_label_brings_into_the_group_is_not_live():
    view, feed = reader()
    feed.list(0, 1)
    feed.event(5, lease(renewed=-600, version=2, edited=True))
    assert states(view, 5) == {"a": "stale"}


def test_a_holder_that_we_saw_renew_is_not_judged_by_its_own_clock():
    view, feed = reader()
    feed.list(0, 1, lease(skew=-7200))
    feed.event(10, lease(renewed=10, skew=-7200, version=2))
    assert view.store.leases["a"].state(100) == "stale"


def test_the_stamps_correct_only_a_date_that_cannot_be_right():
    clock = StampClock()
    clock.note(EPOCH + 10, since=0, now=10)
    clock.note(EPOCH + 20, since=20, now=20)
    assert clock.correct(Instant(30, EPOCH + 30)) == Instant(30, EPOCH + 30)
    for date in (EPOCH - 90, EPOCH + 90, None):
        assert clock.correct(Instant(30, date)).server == EPOCH + 30


def test_the_clock_of_the_stamps_may_be_changed():
    clock = StampClock()
    clock.note(EPOCH, since=0, now=0)
    clock.note(EPOCH - 50, since=10, now=10)
    assert clock.correct(Instant(10, None)).server == EPOCH - 50
