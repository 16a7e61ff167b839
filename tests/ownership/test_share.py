"""The hash, and what a reader makes of it. tests/simulation has the protocol as a whole."""

import pytest

from lease_identity.lease.down_note import DownNote
from lease_identity.lease.key_report import (
    KeyReport,
    Place,
    Role,
    key_digest,
    key_name,
    write_key_report,
)
from lease_identity.lease.profile import Profile
from lease_identity.ownership.rules.routing import Routes, reported_unowned_seconds
from lease_identity.ownership.rules.share import NO_SHARE, Laggards, Obstacles, Ranking, seed_of
from tests.support.values import lease
from tests.support.views import group_of

A, B, C = SEEDS = [*map(seed_of, ("web-a", "web-b", "web-c"))]


def test_the_hash_is_part_of_the_stored_format():
    """Each winner has the highest `printf NAME/KEY | b2sum`."""

    def owners(key):
        return [s for s in SEEDS if Ranking(s, True, frozenset(SEEDS) - {s}).assigns(key)]

    assert {key: owners(key) for key in ("", "nightly", "order-17", "größe")} == {
        "": [B],
        "nightly": [A],
        "order-17": [C],
        "größe": [A],
    }
    assert len(owners("\udcff")) == 1
    assert not NO_SHARE.includes("nightly")
    assert not Ranking(A, True, frozenset([A])).assigns("nightly"), "a rival with our stable id"


def test_a_member_that_has_not_answered_blocks_only_the_keys_that_it_had():
    obstacles = Obstacles(frozenset([Laggards(frozenset([A]), frozenset(SEEDS))]))
    assert [*map(obstacles.block, ("nightly", "order-17", ""))] == [True, False, False]


def only(name, key):
    return seed_of(name, key_name(key))


def test_a_member_that_serves_one_key_has_its_usual_rank_for_it_and_none_for_others():
    a = only("web-a", "nightly")
    assert (a.rank("nightly"), a.rank("größe")) == (A.rank("nightly"), b"")

    def assigned(seed, *rivals):
        return [*filter(Ranking(seed, True, frozenset(rivals)).assigns, ("nightly", "größe"))]

    assert assigned(a) == assigned(a, B) == ["nightly"]
    assert assigned(B, a) == ["größe"]
    assert assigned(only("web-b", "nightly"), a) == []
    assert assigned(only("web-b", "größe"), a) == ["größe"]


def test_keys_with_the_same_digest_have_different_names():
    one, other = "key-4648", "key-63968"
    assert key_digest(one) == key_digest(other)
    assert not only("web-a", one).rank(other)


@pytest.mark.parametrize(
    ("laggard", "always_ranked", "blocks"),
    [
        (only("web-b", "nightly"), [], True),
        (only("web-b", "other"), [], False),
        (B, [only("web-a", "nightly")], False),
        (B, [only("web-a", "other")], True),
    ],
)
def test_only_members_that_serve_a_key_can_block_or_free_it(laggard, always_ranked, blocks):
    assert Laggards(frozenset([laggard]), frozenset(always_ranked)).may_take("nightly") == blocks


def taker(name, place=Place.IN, held=(), unowned=None, serves=None, **fields):
    role = Role(key_name(serves) if serves else "")
    report = KeyReport(1, place, 5, frozenset(map(key_digest, held)), unowned, role)
    profile = Profile(takes_keys=True, key_report=write_key_report(report))
    return lease(name, **{"profile": profile} | fields)


@pytest.mark.parametrize(
    ("first", "owner"),
    [
        (taker("web-a"), "web-a"),
        (lease("web-a", profile=Profile(takes_keys=True)), "web-a"),  # Release 0.2.
        (taker("web-a", Place.LEAVING, held=["nightly"]), "web-a"),
        (taker("web-a", Place.LEAVING, held=["other"]), "web-b"),
        (taker("web-a", Place.WAITING), "web-b"),
        (taker("web-a", serves="nightly"), "web-a"),
        (taker("web-a", serves="other"), "web-b"),
        (taker("web-a", renewed=-25), "web-b"),
        (taker("web-a", down=DownNote("Error", "", ended=True)), "web-b"),
        (lease("web-a"), "web-b"),
    ],
)
def test_a_reader_finds_the_owner(first, owner):
    assert Routes(group_of([first, taker("web-b")])).owner("nightly").lease.name == owner


def test_a_key_stays_with_the_member_that_still_holds_it():
    group = group_of([taker("web-a"), taker("web-b", held=["nightly"])])
    assert Routes(group).owner("nightly").lease.name == "web-b"
    assert Routes(group_of([taker("web-a", Place.WAITING)])).owner("nightly") is None


def test_a_key_that_nobody_serves_has_no_owner():
    assert Routes(group_of([taker("web-a", serves="other")])).owner("nightly") is None


def test_only_members_that_are_on_time_speak_of_unowned_keys():
    late = taker("late", unowned=90, renewed=-25)
    assert reported_unowned_seconds(group_of([late, taker("a")])) is None
    assert reported_unowned_seconds(group_of([late, taker("a", unowned=0)])) == 0
    assert reported_unowned_seconds(group_of([taker("a", unowned=0), taker("b", unowned=20)])) == 20
