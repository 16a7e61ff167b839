import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.collect.rules import (
    AnsweredDeletions,
    CollectionRule,
    silence_for_prune,
    why_prune_keeps,
)
from lease_identity.hold.rules import WriteProof, next_beat
from lease_identity.kube.rules import retry_delay
from lease_identity.view.rules.state import observe
from tests.support.values import EPOCH, at, lease, seeded
from tests.support.views import new_view

EXPIRED = {"renewed": -7200}


def first_due(value, beats=range(0, 5000, 10)):
    """When a Lease first seen at 0 becomes due, if our own renewals succeed at `beats`."""
    own = WriteProof(10.0)
    rule = CollectionRule("me", 600, own)
    observed = observe(value, None, at(0), 10.0)
    beats = set(beats)
    for now in range(5000):
        if now in beats:
            own.succeeded(now, now)
        if rule.is_due(observed, now):
            return now
    return None


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        ({}, 3601),
        (EXPIRED, 60),
        ({**EXPIRED, "interval": 1}, 60),
        ({**EXPIRED, "interval": 100}, 600),
        ({"duration": None}, 600),
        ({"duration": None, "created": EPOCH}, 601),
        ({**EXPIRED, "deleting": True}, None),
        ({**EXPIRED, "name": "me"}, None),
    ],
)
def test_when_a_lease_becomes_due(fields, due):
    assert first_due(lease(**fields)) == due


SLOW = {"renewed": -7200, "duration": 300, "interval": None}
JUST_CREATED = {"skew": -7200, "created": EPOCH, "duration": 300, "interval": None}


@pytest.mark.parametrize(
    ("fields", "due"),
    [
        pytest.param(SLOW, 300, id="silent since an outage"),
        pytest.param(SLOW | {"renewed": 0, "skew": -7200}, 300, id="its clock is behind"),
        pytest.param(SLOW | {"interval": 100}, 300, id="it renews three times a duration"),
        pytest.param(JUST_CREATED | {"interval": 100}, 300, id="new, behind, and states it"),
        pytest.param(SLOW | {"duration": 5}, 60, id="never less than six of our intervals"),
        pytest.param(JUST_CREATED, 60, id="created back-dated"),
        pytest.param(
            SLOW | {"renewed": 0, "skew": -7200, "renewed_by_other": True},
            60,
            id="back-dated with kubectl",
        ),
    ],
)
def test_a_holder_that_may_be_slower_than_us_gets_its_whole_duration(fields, due):
    assert first_due(lease(**fields)) == due


def test_a_released_lease_is_not_collected_before_its_duration():
    assert first_due(lease(holder="", duration=300, interval=None)) == 301


def test_time_without_our_own_renewals_does_not_count():
    assert first_due(lease(**EXPIRED), beats=range(0, 60, 10)) is None


def test_a_gap_of_two_intervals_keeps_the_run():
    assert first_due(lease(**EXPIRED), beats=range(0, 100, 20)) == 60


def test_a_longer_gap_restarts_the_run():
    assert first_due(lease(**EXPIRED), beats=[0, 10, 20, 30, 40, 50, *range(71, 200, 10)]) == 131


def test_the_forecast_before_our_first_renewal():
    rule = CollectionRule("me", 600, WriteProof(10.0))
    assert rule.expected_at(observe(lease(**EXPIRED), None, at(0), 10.0), now=5) == 65


@seeded
@given(st.floats(0, 1e6), st.floats(0.01, 100), st.floats(0, 1))
def test_renewals_follow_a_fixed_schedule(sent, interval, chance):
    beat = next_beat(0, sent, interval, chance)
    assert sent - 1e-6 < beat <= sent + 1.04 * interval + 1e-6
    assert (beat / interval + 1e-4) % 1 <= 0.0402


@seeded
@given(st.integers(1, 10**9), st.none() | st.floats(0, 1e9), st.floats(0, 1))
def test_no_retry_waits_longer_than_an_interval(failures, retry_after, chance):
    assert (
        max(0.5, min(retry_after or 0, 10)) <= retry_delay(failures, 10, retry_after, chance) <= 10
    )


@pytest.mark.parametrize("restored_version", [900, 40])
def test_an_answered_deletion_is_forgotten_when_etcd_is_restored(restored_version):
    view, feed = new_view()
    answered = AnsweredDeletions(view.store.progress)
    feed.list(0, 900, lease(version=900))
    answered.add(lease(version=900), now=1)
    assert lease(version=900) in answered
    assert lease(version=901) not in answered

    feed.list(2, 900, lease(version=restored_version))
    assert lease(version=restored_version) not in answered


def test_an_answer_is_kept_after_a_list_that_was_sent_before_it():
    view, feed = new_view()
    answered = AnsweredDeletions(view.store.progress)
    feed.list(0, 1, lease(), meanwhile=lambda: answered.add(lease(), now=0.5))
    answered.forget_outdated()
    assert lease() in answered


@pytest.mark.parametrize(
    ("fields", "named", "silence", "kept"),
    [
        ({"interval": 5}, False, 10, None),
        ({"interval": None, "duration": 40}, False, 40, None),
        ({"interval": None, "duration": 300}, False, 300, "its clock may be behind"),
        ({"interval": None, "duration": 300}, True, 300, "kubectl delete lease"),
    ],
)
def test_prune_waits_as_long_as_a_holder_may_be_silent(fields, named, silence, kept):
    """It was renewed 45 s ago, by a clock that is 10 minutes behind."""
    observed = observe(lease(skew=-600, created=EPOCH - 900, **fields), None, at(45), 10)
    assert silence_for_prune(observed, 10) == silence
    why = why_prune_keeps(observed, 45, 10, named=named)
    assert kept in why if kept else why is None


def test_prune_gives_a_back_dated_lease_as_long_as_a_collector_does():
    """It may be new, with a holder whose clock is behind."""
    observed = observe(lease(skew=-7200, created=EPOCH, interval=None), None, at(5), 10)
    assert silence_for_prune(observed, 10) == 60
