"""The roster and the key report, as they are stored."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.lease.key_report import (
    MOST_HELD_KEYS,
    KeyReport,
    Place,
    Role,
    key_digest,
    key_name,
    read_key_report,
    write_key_report,
)
from lease_identity.lease.roster import (
    MOST_MEMBERS,
    Entry,
    Roster,
    UnreadableRoster,
    read_roster,
    roster_lease,
)
from tests.support.values import seeded

KEY = "lease-identity/owners"
ROSTER = Roster({"web-a": Entry("host_1", 2, 10.0, 7, 5)}, last_departure=6, epoch=9)
TEXT = (
    '{"version":1,"follows":9,"lastDeparture":6,"longestInterval":0,"members":{"web-a":'
    '{"holder":"host_1","term":2,"interval":10.0,"entered":7,"since":5,"left":0}},'
    '"seal":"7cf3fe7ccc5572d5"}'
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


def stored(text=TEXT, **metadata):
    usual = {"name": "web.owners", "namespace": "ns", "uid": "u1", "resourceVersion": "9"}
    return {"metadata": usual | {"annotations": {KEY: text}} | metadata}


def written_by(manager):
    return [{"manager": manager, "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{KEY}": {}}}}}]


def test_the_stored_form_does_not_change():
    assert roster_lease(ROSTER, "ns", "web", stored("{}"))["metadata"]["annotations"] == {KEY: TEXT}
    assert read_roster(stored(managedFields=written_by("lease-identity"))) == ROSTER
    report = KeyReport(3, Place.LEAVING, 9, frozenset([key_digest("nightly")]), 20.0)
    text = '{"term":3,"place":"leaving","epoch":9,"held":"K0Ecgg==","unownedSeconds":20.0}'
    assert (write_key_report(report), read_key_report(text)) == (text, report)


def test_the_stored_form_of_a_role_does_not_change():
    assert key_name("nightly") == "f5bc0b35a51447a4", "printf nightly | b2sum -l 64"
    for role, part in (Role(only="0a"), '"only":"0a"'), (Role(lends=True), '"lends":true'):
        report = KeyReport(3, Place.IN, 9, role=role)
        text = f'{{"term":3,"place":"in","epoch":9,"held":"",{part},"unownedSeconds":null}}'
        assert (write_key_report(report), read_key_report(text)) == (text, report)

    roster = ROSTER._replace(members={"web-a": ROSTER.members["web-a"]._replace(only="0a")})
    text = roster_lease(roster, "ns", "web", stored())["metadata"]["annotations"][KEY]
    assert '"left":0,"only":"0a"}' in text
    assert read_roster(stored(text)) == roster
    assert not read_roster(stored(text.replace('"0a"', '"0b"'))).sealed


@pytest.mark.parametrize(
    "changed",
    [
        stored(TEXT.replace("web-a", "web-b")),
        stored(uid="a copy"),
        stored(managedFields=written_by("kubectl-replace")),
    ],
)
def test_a_change_by_hand_breaks_the_seal(changed):
    assert not read_roster(changed).sealed


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "is missing"),
        ("", "is not a JSON object"),
        ('{"version":2}', "is from a newer release"),
        ('{"version":1}', 'has no object "members"'),
        (TEXT.replace("10.0", "NaN"), "has an interval that is not valid"),
        (TEXT.replace('"term":2,', ""), "lacks a number"),
    ],
)
def test_a_roster_that_cannot_be_read_says_what_to_do(text, problem):
    with pytest.raises(UnreadableRoster, match=f"{problem}.*kubectl delete lease -n ns web.owners"):
        read_roster(stored(text))


@seeded
@given(st.sampled_from(["members", "lastDeparture", "longestInterval", "seal"]), JSON)
def test_no_edit_of_a_roster_raises_another_error_or_keeps_the_seal(field, value):
    document = json.loads(TEXT)
    try:
        is_sealed = read_roster(stored(json.dumps(document | {field: value}))).sealed
    except UnreadableRoster:
        is_sealed = False
    assert is_sealed == (json.dumps(value) == json.dumps(document[field]))


@seeded
@given(st.sampled_from(["term", "place", "epoch", "held", "unownedSeconds", "only", "lends"]), JSON)
def test_any_report_is_read_without_an_error(field, value):
    document = {"term": 1, "place": "in", "epoch": 2, "held": ""} | {field: value}
    report = read_key_report(json.dumps(document))
    assert report is None or (report.term, report.place) == (document["term"], document["place"])


def test_the_limits_fit_in_a_lease():
    room = 256 * 1024
    entry = Entry("h" * 100, 10**6, 86399.999, *[2**63] * 3, only=key_name("any"))
    full = Roster({f"{n:0100}": entry for n in range(MOST_MEMBERS)})
    assert len(json.dumps(roster_lease(full, "ns", "web", stored()))) < room
    held = frozenset(key_digest(str(n)) for n in range(MOST_HELD_KEYS))
    assert len(write_key_report(KeyReport(1, Place.IN, 2**63, held))) < room / 2
