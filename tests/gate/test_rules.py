import pytest

from lease_identity import SettingError
from lease_identity.gate.gate import _lines
from lease_identity.gate.rules.lineup import Census, Lineup
from lease_identity.gate.rules.verdict import judge
from lease_identity.gate.settings import Conditions
from lease_identity.lease.down_note import DownNote
from lease_identity.lease.profile import Profile, pack_data
from lease_identity.runtime.settings import read_data, read_lists
from tests.support.values import EPOCH, lease
from tests.support.views import group_of

STALE, EXPIRED = {"renewed": -100}, {"renewed": -5000}
ENDED = {"down": DownNote("OOMKilled", "", ended=True)}
PAUSED = {"down": DownNote("ProbeFailed", "", ended=False)}


def member(name, data=None, **fields):
    return lease(
        name, profile=Profile(packed_data=pack_data({"version": data} if data else {})), **fields
    )


def verdict(*leases, expected=None, exists=True, **conditions):
    conditions = Conditions(expected=expected, **conditions)
    group = group_of(leases)
    lineup = Lineup(group, Census(conditions.scope), EPOCH)
    return judge(conditions, group, lineup, conditions.expectation.fixed, exists=exists)


@pytest.mark.parametrize(
    ("old", "obstacle"),
    [
        ({}, "b (host) has version=1, not 2"),
        (STALE, "b (host) is stale and has version=1, not 2"),
        (PAUSED, "b (host) is stale (ProbeFailed) and has version=1, not 2"),
        (EXPIRED, "b (host) is expired and has version=1, not 2"),
        ({"duration": None}, "b (host) is invalid and has version=1, not 2"),
        (ENDED, None),
    ],
)
def test_only_a_member_that_has_ended_is_left_out(old, obstacle):
    found = verdict(member("a", "2"), member("b", "1", **old), all={"version": "2"})
    assert found.obstacles == ([obstacle] if obstacle else [])


@pytest.mark.parametrize(
    "condition",
    [
        {"all": {"version": "2"}},
        {"supports": {"version": "2"}},
        {"at_least": {"version": "2"}},
        {"agree": "version"},
    ],
)
def test_a_condition_about_members(condition):
    labelled = member("b", labels=(("version", "2"),))
    overruled = member("c", "2", labels=(("version", "1"),))
    assert verdict(member("a", "2\r\n"), labelled, overruled, **condition).obstacles == []
    assert verdict(member("a", "2"), member("b", "2", **STALE), **condition).obstacles == []
    assert verdict(member("a", "2"), member("b"), **condition).obstacles == [
        "b (host) has no version"
    ]
    for down in (STALE, ENDED):
        assert verdict(member("a", "2", **down), **condition).obstacles == ["no member is live"]


def test_supports_needs_every_item_and_never_a_part_of_one():
    members = member("a", "1, 2,3"), member("b", "12,3")
    assert verdict(*members, supports={"version": "3"}).obstacles == []
    assert verdict(*members, supports={"version": ["2,3", "1"]}).obstacles == [
        "b (host) has version=12,3, without 2,1"
    ]


def test_at_least_names_a_value_that_is_no_version():
    members = member("a", "v2.10"), member("b", "2.2-rc1"), member("c", "main")
    assert verdict(*members, at_least={"version": "2.2"}).obstacles == [
        "b (host) has version=2.2-rc1, below 2.2",
        "c (host) has version=main, which is not a version number",
    ]


def test_agree_gives_the_value_and_blames_the_minority():
    assert verdict(member("a", "7"), agree=["version"]).result.agreed == {"version": "7"}
    found = verdict(member("a", "1"), member("b", "2"), member("c", "1"), agree="version")
    assert found.obstacles == ["b (host) has version=2, while others have 1"]


@pytest.mark.parametrize(
    ("expected", "obstacles"),
    [
        (1, []),
        ("0-5", []),
        (2, ["1 live (expected 2)", "b (host) is stale"]),
        (0, ["1 live (expected 0)", "a (host) is live", "b (host) is stale"]),
        ("auto", ["the expected count is not known"]),
    ],
)
def test_the_count(expected, obstacles):
    members = member("a"), member("b", **STALE), member("c", **ENDED)
    assert verdict(*members, expected=expected).obstacles == obstacles


def test_beside_a_member_that_fails_a_good_one_is_named_only_if_it_is_not_live():
    good, bad, version = member("a", "2"), member("b", "1"), {"version": "2"}
    fails = "b (host) has version=1, not 2"
    assert verdict(good, bad, all=version, expected=1).obstacles[1:] == [fails]
    found = verdict(member("a", "2", **STALE), bad, all=version, expected=2)
    assert found.obstacles[1:] == [fails, "a (host) is stale"]


def test_long_reasons_get_a_line_each():
    assert _lines(["1 live (expected 2)", "a is stale"]) == ["1 live (expected 2); a is stale"]
    assert _lines(reasons := ["a" * 100, "b" * 100]) == reasons


def test_nobody_is_left_only_if_all_have_ended_in_a_group_that_exists():
    assert verdict(member("a", **STALE), expected=0).obstacles == ["a (host) is stale"]
    assert verdict(member("a", **ENDED), expected=0).obstacles == []
    assert verdict(expected=0).obstacles == []
    assert verdict(expected=0, exists=False).obstacles == ["the group has no members"]


def test_text_from_a_lease_is_escaped():
    hostile = member("a", "1\n\x1b[2J", hostname="\x07", down=DownNote("\r", "", ended=False))
    assert all(map(str.isprintable, verdict(hostile, all={"version": "2"}).obstacles))


def test_flags_as_people_type_them():
    typed = Conditions(
        all=read_data("all", [" version = 2\r"]),
        supports=read_lists("supports", ["codecs=a, b", "codecs=c", '{"codecs": ["a"]}']),
        agree=("x, y", "app.kubernetes.io/version"),
    )
    keys = ["x", "y", "app.kubernetes.io/version"]
    read = typed.counts, typed.all, typed.supports, typed.agree
    assert read == (False, {"version": "2"}, {"codecs": ["a", "b", "c"]}, keys)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("all", {"version": 2}),
        ("all", {"version": " "}),
        ("all", {"not a key": "2"}),
        ("all", "version=2"),
        ("all", {}),
        ("at_least", {"version": "latest"}),
        ("at_least", {"version": 2}),
        ("assume_gone_after", "0s"),
        ("supports", {"codecs": ","}),
        ("supports", {"codecs": []}),
        ("supports", {"codecs": ["a", 1]}),
        ("agree", ""),
        ("agree", "version=2"),
    ],
)
def test_a_condition_that_would_check_nothing_is_refused(setting, value):
    with pytest.raises(SettingError) as raised:
        Conditions(expected=1, **{setting: value})
    assert raised.value.setting == setting
