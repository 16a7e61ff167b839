import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.core.collection import CollectionRule
from lease_identity.core.renewals import (
    Renewals,
    longest_login_pause,
    next_beat,
    request_deadline,
    retry_delay,
)
from lease_identity.core.state import sight
from lease_identity.core.view import SETTLE_INTERVALS
from tests.support.values import EPOCH, at, lease, seeded

EXPIRED = {"renewed": -7200}


def first_due(value, beats=range(0, 5000, 10)):
    """When a Lease first seen at 0 falls due, where our own renewals go through at `beats`."""
    own = Renewals(10.0)
    rule = CollectionRule("me", 600, own)
    sighting = sight(value, None, at(0), 10.0)
    beats = set(beats)
    for now in range(5000):
        if now in beats:
            own.succeeded(now, now)
        if rule.is_due(sighting, now):
            return now
    return None


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        ({}, 3601),
        (EXPIRED, 60),
        ({**EXPIRED, "interval": 1}, 60),
        ({**EXPIRED, "interval": 100}, 600),
        ({"duration": None}, 60),
        ({"duration": None, "created": EPOCH}, 601),
        ({**EXPIRED, "deleting": True}, None),
        ({**EXPIRED, "name": "me"}, None),
    ],
)
def test_when_a_lease_falls_due(fields, due):
    assert first_due(lease(**fields)) == due


def test_time_without_our_own_renewals_does_not_count():
    assert first_due(lease(**EXPIRED), beats=range(0, 60, 10)) is None


def test_a_gap_of_two_intervals_keeps_the_run():
    assert first_due(lease(**EXPIRED), beats=range(0, 100, 20)) == 60


def test_a_longer_gap_starts_it_again():
    assert first_due(lease(**EXPIRED), beats=[0, 10, 20, 30, 40, 50, *range(71, 200, 10)]) == 131


def test_the_forecast_before_our_first_renewal():
    rule = CollectionRule("me", 600, Renewals(10.0))
    assert rule.expected_at(sight(lease(**EXPIRED), None, at(0), 10.0), now=5) == 65


@seeded
@given(st.floats(0, 1e6), st.floats(0.01, 100), st.floats(0, 1))
def test_beats_keep_to_a_fixed_schedule(sent, interval, chance):
    beat = next_beat(0, sent, interval, chance)
    assert sent - 1e-6 < beat <= sent + 1.04 * interval + 1e-6
    assert (beat / interval + 1e-4) % 1 <= 0.0402


@seeded
@given(st.integers(1, 10**9), st.none() | st.floats(0, 1e9), st.floats(0, 1))
def test_no_retry_waits_longer_than_an_interval(failures, retry_after, chance):
    assert (
        max(0.5, min(retry_after or 0, 10)) <= retry_delay(failures, 10, retry_after, chance) <= 10
    )


@seeded
@given(st.floats(0.01, 86400), st.integers(1, 100), st.none() | st.floats(0, 1e9))
def test_a_mended_login_is_tried_before_the_others_count_again(interval, failures, retry_after):
    wait = longest_login_pause(interval) + retry_delay(failures, interval, retry_after, 1)
    assert wait < SETTLE_INTERVALS * interval


def test_one_lost_request_does_not_make_a_lease_late():
    assert next_beat(0, 0, 10, 1) + request_deadline(10) + retry_delay(1, 10, None, 1) < 20
