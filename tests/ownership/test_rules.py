"""The hash, and single steps of the rule. tests/simulation has the rule as a whole."""

from dataclasses import replace

import pytest

from lease_identity.hold.rules import Write
from lease_identity.lease.down_note import DownNote
from lease_identity.lease.profile import Profile
from lease_identity.ownership.rules import NO_SHARE, Decision, OwnershipRule, Share, seed_of
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.settings import make_scope
from tests.support.values import lease
from tests.support.views import Feed

TAKES = Profile(takes_keys=True)


def test_the_hash_is_part_of_the_stored_format():
    """Each winner has the highest `printf NAME/KEY | b2sum`."""
    seeds = frozenset(map(seed_of, ("web-a", "web-b", "web-c")))

    def owners(key):
        return [seed for seed in seeds if Share(seed, seeds - {seed}).includes(key)]

    assert {key: owners(key) for key in ("", "nightly", "order-17", "größe")} == {
        "": [b"web-b/"],
        "nightly": [b"web-a/"],
        "order-17": [b"web-c/"],
        "größe": [b"web-a/"],
    }
    assert len(owners("\udcff")) == 1
    assert not NO_SHARE.includes("nightly")


class Me:
    """A member that has renewed and listed every 10 s until 40, next to the Lease `other`."""

    def __init__(self, **other):
        self.rule = OwnershipRule("g", "me", "holder-me", 10)
        self.feed = Feed(GroupViews(make_scope(group="g"), follower=self.rule))
        self.rule.wanted = True
        self.mine = None
        for now in range(0, 50, 10):
            self.other = lease("other", renewed=now, version=now + 1, **{"profile": TAKES} | other)
            self.step(now, self.other)

    def step(self, now, *others, **mine):
        replaced = self.mine
        self.mine = lease("me", **{"renewed": now, "version": now + 2, "profile": TAKES} | mine)
        self.rule.wrote(Write(self.mine, replaced, now), now)
        self.feed.list(now, now + 2, self.mine, *others)

    def share(self, now):
        return self.rule.decide(Decision(), self.feed.views.named[0], now, draining=False).share

    def yields(self, now):
        assert self.share(now) is not NO_SHARE
        return bool(self.share(now).rivals)


def test_a_share_ends_by_time_alone_and_with_the_view():
    me = Me()
    assert me.share(40).until == me.rule.next_change_at(40) == 60
    assert me.share(60.1) is NO_SHARE
    me.feed.views.named[0].store.note_overflow()
    assert me.share(40) is NO_SHARE


def test_a_member_that_takes_no_keys_is_given_none():
    assert not Me(profile=Profile()).yields(40)


@pytest.mark.parametrize(
    ("change", "is_free_at_once"),
    [
        ({"profile": TAKES._replace(draining=True)}, True),
        ({"down": DownNote("Error", "", ended=True)}, True),
        ({"profile": Profile(), "renew_time": "later"}, True),
        ({"down": DownNote("ProbeFailed", "", ended=False)}, False),
        ({"profile": Profile()}, False),  # Someone else has removed the annotation.
        ({"profile": Profile(), "renew_time": "later", "holder": "successor"}, False),
    ],
)
def test_only_its_own_word_or_its_end_frees_the_keys_of_a_rival(change, is_free_at_once):
    me = Me()
    me.feed.event(41, replace(me.other, resource_version=45, **change))
    assert me.yields(41) != is_free_at_once


def test_a_lease_that_vanishes_keeps_its_keys_for_as_long_as_it_may_own_them():
    me = Me()
    me.feed.deletion(45, "other", 45)
    me.step(50)
    me.step(60)
    assert (me.yields(69), me.rule.next_change_at(69), me.yields(70.1)) == (True, 70, False)


def test_silence_counts_only_if_a_list_has_shown_it():
    me = Me()
    me.step(50, me.other)
    me.step(60, me.other)
    assert me.yields(79)
    me.step(70, me.other)
    assert not me.yields(70)


def test_collecting_the_lease_of_a_crashed_member_does_not_take_its_keys_away_again():
    me = Me()
    for now in (50, 60, 70):
        me.step(now, me.other)
    me.feed.deletion(75, "other", 75)
    assert not me.yields(75)


@pytest.mark.parametrize(
    "found", [None, {"group": None}, {"holder": "another"}, {"profile": Profile()}]
)
def test_a_renewal_that_finds_our_lease_hidden_starts_the_wait_again(found):
    me = Me()
    me.mine = found and replace(me.mine, **found)
    for now in range(50, 100, 10):
        me.step(now)
        assert (me.share(now) is NO_SHARE) == (now < 90)


def test_a_clock_that_stands_still_gives_no_renewal_that_others_can_see():
    me = Me()
    for now in (50, 60, 70):
        me.step(now, renewed=40)
    assert me.share(70) is NO_SHARE


def test_a_slower_member_that_joins_does_not_take_our_share_away():
    me = Me()
    me.step(50, lease("slow", renewed=50, version=51, interval=60, profile=TAKES))
    assert me.yields(50)
    assert Me(interval=60).share(40) is NO_SHARE, "one that was there first may not know us yet"
