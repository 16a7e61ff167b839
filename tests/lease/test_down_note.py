"""What a down note changes, and what it must not change."""

import json
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.collect.rules import CollectionRule
from lease_identity.hold.rules import WriteProof
from lease_identity.lease.down_note import DownNote, read_note, with_note
from lease_identity.view.rules.state import State, observe
from tests.support.values import at, lease, seeded
from tests.support.views import current, new_view

TIME = "2026-01-02T03:04:05.000000Z"
CRASH = DownNote("OOMKilled", "exit code 137", ended=True)
TEXT = f'{{"renewTime":"{TIME}","reason":"OOMKilled","message":"exit code 137","ended":true}}'


def test_the_stored_form():
    metadata = {"resourceVersion": "7", "annotations": {"a": "b"}}
    stored = {"metadata": metadata | {"managedFields": []}, "spec": {"renewTime": TIME}}
    assert with_note(stored, CRASH) == {
        "metadata": metadata | {"annotations": {"a": "b", "lease-identity/down": TEXT}},
        "spec": stored["spec"],
    }
    assert read_note(TEXT, TIME) == CRASH


def test_any_other_renewal_cancels_it():
    assert read_note(TEXT, TIME.replace("000000", "000001")) is None
    assert read_note(TEXT.replace(f'"{TIME}"', "null"), None) is None


@pytest.mark.parametrize(
    "wrong", [{"reason": ""}, {"reason": 1}, {"message": []}, {"ended": "false"}, {"ended": 1}]
)
def test_a_note_with_a_wrong_type_is_ignored(wrong):
    assert read_note(json.dumps(json.loads(TEXT) | wrong), TIME) is None


def test_long_or_broken_text_is_cut_and_only_the_reason_is_needed():
    note = read_note(json.dumps({"renewTime": TIME, "reason": "\ud800" + "x" * 999}), TIME)
    assert note == DownNote("?" + "x" * 63, "", ended=False)


def test_writers_that_race_in_any_order_leave_the_note_that_says_most():
    notes = [DownNote("ProbeFailed", "", False), CRASH._replace(ended=False), CRASH]
    for count in (2, 3):
        for order in permutations(notes[:count]):
            stored = None
            for note in order:
                stored = note if note.replaces(stored) else stored
            assert stored == notes[count - 1]
    assert not any(note.replaces(note) for note in notes)


def test_it_makes_a_member_stale_at_once_and_the_next_renewal_makes_it_live():
    view, feed = new_view()
    feed.list(0, 1, lease())
    revision = view.store.revision
    feed.event(1, lease(version=2, down=CRASH, edited=True))
    (member,) = current(view).members()
    assert (member.state, member.reason, member.ended) == ("stale", "OOMKilled", True)
    assert (current(view).counts().leases[State.LIVE], current(view).counts().on_time) == (0, 0)
    assert view.store.revision > revision

    feed.event(10, lease(renewed=10, version=3))
    (member,) = current(view).members()
    assert (member.state, member.reason, member.ended) == ("live", None, False)


@seeded
@given(
    skew=st.sampled_from([0, -30, -7200, 7200]),
    duration=st.sampled_from([40, 3600]),
    first_seen=st.floats(0, 100),
    noted_after=st.floats(0, 100),
    now=st.floats(0, 200) | st.floats(0, 4000),
)
def test_no_note_makes_a_lease_go_sooner(skew, duration, first_seen, noted_after, now):
    own = WriteProof(10, run_start=0, latest=now)
    rule = CollectionRule("us", 3600, own)
    plain = lease(skew=skew, duration=duration)
    noted = replace(plain, resource_version=2, down=CRASH, edited=True)
    before = observe(plain, None, at(first_seen), 10)
    seen_written = observe(noted, before, at(first_seen + noted_after), 10)
    for after in (seen_written, observe(noted, None, at(first_seen), 10)):
        assert rule.is_due(after, now) == rule.is_due(before, now)
        assert rule.expected_at(after, now) == rule.expected_at(before, now)
        was = before.state(now)
        assert after.state(now) is (State.STALE if was is State.LIVE else was)
