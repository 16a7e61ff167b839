import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.kube.rules import Instant, ServerTime
from lease_identity.view.rules.member import describe
from lease_identity.view.rules.state import State, observe
from tests.support.values import EPOCH, at, lease, seeded

HOURS_2 = 7200


def first_seen(value, now=0.0, **options):
    return observe(value, None, at(now), 10.0, **options)


@pytest.mark.parametrize(
    ("age", "state", "on_time"),
    [
        (20, State.LIVE, True),
        (20.1, State.LIVE, False),
        (40, State.LIVE, False),
        (40.1, State.STALE, False),
        (3600, State.STALE, False),
        (3600.1, State.EXPIRED, False),
    ],
)
def test_states_by_age(age, state, on_time):
    observed = first_seen(lease())
    assert (observed.state(age), observed.on_time(age)) == (state, on_time)


@pytest.mark.parametrize("skew", [-HOURS_2, 0, HOURS_2])
def test_one_list_gives_the_right_state_for_a_holder_with_a_wrong_clock(skew):
    assert first_seen(lease(renewed=-5, skew=skew)).state(0) is State.LIVE
    assert first_seen(lease(renewed=-4000, skew=skew)).state(0) is State.EXPIRED
    assert describe(first_seen(lease(renewed=-5, skew=skew)), 0).clock_offset_seconds == skew


def test_a_silent_holder_whose_clock_is_behind_is_judged_by_it():
    assert first_seen(lease(skew=-HOURS_2)).state(41) is State.EXPIRED


@pytest.mark.parametrize("fields", [{"created": EPOCH}, {"stamp": None}])
def test_a_lease_never_renewed_is_as_old_as_it_says(fields):
    assert first_seen(lease(skew=-120, **fields)).state(0) is State.STALE
    assert first_seen(lease(skew=-HOURS_2, **fields)).state(0) is State.EXPIRED
    assert first_seen(lease(skew=1e9, **fields)).state(3601) is State.EXPIRED


def test_our_own_new_lease_is_live_whatever_our_clock_says():
    assert first_seen(lease(skew=-HOURS_2, created=EPOCH), ours=True).state(0) is State.LIVE


@pytest.mark.parametrize("fields", [{"renewed": None}, {"duration": None}])
def test_invalid(fields):
    value = lease()
    for name, field in fields.items():
        setattr(value, name, field)
    assert first_seen(value).state(0) is first_seen(value).state(1e12) is State.INVALID


@pytest.mark.parametrize(
    ("stated", "used"), [(60, 60), (1200, 1200), (3600, 10), (0, 10), (None, 10)]
)
def test_our_interval_replaces_an_unusable_one(stated, used):
    assert first_seen(lease(interval=stated)).interval == used


def test_no_lease_is_live_past_its_duration():
    assert first_seen(lease(duration=15, interval=None)).state(16) is State.EXPIRED


def test_a_released_lease_is_stale_at_once_and_expires_as_usual():
    observed = first_seen(lease(holder=""))
    assert [observed.state(now) for now in (0, 3600, 3601)] == ["stale", "stale", "expired"]
    assert not observed.on_time(0)


def test_an_edit_is_not_a_renewal():
    before = first_seen(lease())
    edited = lease(version=2, labels=(("a", "b"),), stamp=EPOCH + 100)
    after = observe(edited, before, at(100), 10.0)
    assert (after.renewal.at, after.renewal.seen_at, after.state(100)) == (0, 0, State.STALE)


@pytest.mark.parametrize("field", ["uid", "holder", "renew_time"])
def test_a_new_uid_holder_or_time_is_a_renewal(field):
    changed = lease(version=2, stamp=EPOCH + 100, **{field: "new"})
    after = observe(changed, first_seen(lease()), at(100), 10.0)
    assert (after.renewal.seen_at, after.state(100)) == (100, State.LIVE)


def test_without_server_time_a_lease_ages_from_when_it_is_first_seen():
    observed = observe(lease(renewed=-HOURS_2), None, Instant(0, None), 10.0)
    assert (observed.state(0), observed.state(3601)) == (State.LIVE, State.EXPIRED)


@seeded
@given(st.floats(0, 1000), st.floats(0, 5000), st.floats(0, 0.9), st.floats(-1e6, 1e6))
def test_an_age_is_never_too_high_and_at_most_3s_too_low(renewed, age, flight, skew):
    now = renewed + age
    server = ServerTime()
    server.note((EPOCH + now - flight) // 1, now - flight, now)
    observed = observe(
        lease(renewed=renewed, skew=skew), None, server.instant(now, EPOCH + now), 10.0
    )
    assert age - 3 <= now - observed.renewal.at <= age + 1e-6


def test_a_reply_read_after_a_pause_does_not_set_server_time_back():
    server = ServerTime()
    server.note(EPOCH, 0, 0)
    server.note(EPOCH + 10, 10, 500)
    assert server.instant(500, 0).server == EPOCH + 500


def test_server_time_follows_a_step_of_the_servers_clock():
    server = ServerTime()
    server.note(EPOCH, 0, 0)
    server.note(EPOCH - 100, 10, 12)
    assert server.instant(12, 0).server == EPOCH - 100
