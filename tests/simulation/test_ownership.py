"""No key ever has two owners, and every key soon has one. `KeyWorld` checks the first itself."""

import math
import random
from dataclasses import replace

import pytest

from lease_identity.ownership.rules import OwnershipRule
from tests.simulation.key_world import KEYS, KeyPlan, KeyWorld, MemberPlan

FAULTS_END = 300
ENDINGS = ("crash", "noted", "drain", "leave", "exit")
SEEDS = range(120)


def faulty_plan(seed):
    """Intervals differ, or Leases are deleted and taken over. Both at once is a known limit."""
    draw = random.Random(seed)
    mixed = draw.random() < 0.3

    def spans(most):
        starts = [draw.uniform(0, FAULTS_END - 80) for _ in range(draw.randint(0, most))]
        return tuple((start, start + draw.uniform(1, 80)) for start in starts)

    def member(number):
        cut, starts_at = spans(1), draw.choice([0, draw.uniform(0, FAULTS_END - 100)])
        return MemberPlan(
            name=f"m{number if mixed or draw.random() < 0.8 else 0}",
            interval=draw.choice([4, 10, 25]) if mixed else 10,
            starts_at=starts_at,
            ends_at=draw.choice([math.inf, draw.uniform(starts_at, FAULTS_END)]),
            ending=draw.choice(ENDINGS),
            skew=draw.choice([0, 0, -7200, 7200, -30]),
            no_reads=cut + spans(1),
            no_writes=cut + spans(draw.randint(0, 1)),
            pauses=spans(draw.randint(0, 1)),
            latency=draw.choice([0.01, 0.01, 0.35]),
            event_delay=draw.choice([0.1, 5, 60]),
            event_loss=draw.choice([0, 0.5, 1]),
            reply_loss=draw.choice([0, 0, 0.1]),
        )

    members = tuple(map(member, range(draw.randint(2, 5))))
    deletions = [
        (start + repeat * 7, draw.choice(members).name)
        for start, _ in (() if mixed else spans(3))
        for repeat in range(draw.choice([1, 1, 6]))
    ]
    return KeyPlan(members, spans(1), tuple(deletions), seed)


def calmed(plan):
    """Without the faults that never end."""
    members = (replace(each, latency=0.01, reply_loss=0) for each in plan.members)
    return replace(plan, members=tuple(members))


def test_no_key_ever_has_two_owners():
    worlds_with_owners = 0
    for seed in SEEDS:
        world = KeyWorld(faulty_plan(seed))
        worlds_with_owners += any(world.run(until).owned() for until in range(50, FAULTS_END, 50))
        world.run(FAULTS_END + 50)
    assert worlds_with_owners > 0.8 * len(SEEDS), "the worlds are too hostile to prove anything"


def test_after_the_faults_every_key_has_an_owner():
    for seed in SEEDS[:20]:
        plan = calmed(faulty_plan(seed))
        survivor = MemberPlan("survivor", starts_at=FAULTS_END)
        world = KeyWorld(replace(plan, members=(*plan.members, survivor)))
        assert world.run(FAULTS_END + 6 * 25).owned() == KEYS, seed


class Unannounced(OwnershipRule):
    def _is_announced(self):
        return self._in_view


class Uninformed(OwnershipRule):
    def _informed_until(self, view, now):
        return math.inf


class YieldsOnlyToThoseOnTime(OwnershipRule):
    """It ignores a rival that looks late, although no LIST has shown that."""

    def _is_silent(self, rival, now):
        return now - rival.seen_at > 2 * rival.interval


class ForgetsVanishedLeases(OwnershipRule):
    def _remember(self, rival, now):
        pass


class AssumesItsOwnInterval(OwnershipRule):
    def changed(self, names, store, now):
        super().changed(names, store, now)
        self._rivals = {n: r._replace(interval=self._interval) for n, r in self._rivals.items()}


@pytest.mark.parametrize(
    "broken_rule",
    [
        Unannounced,
        Uninformed,
        YieldsOnlyToThoseOnTime,
        ForgetsVanishedLeases,
        AssumesItsOwnInterval,
    ],
)
def test_dropping_a_condition_gives_a_key_two_owners(broken_rule):
    with pytest.raises(AssertionError, match="a key has two owners"):
        for seed in SEEDS:
            KeyWorld(faulty_plan(seed), broken_rule).run(FAULTS_END + 50)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("change", ["join", *ENDINGS])
def test_only_that_members_keys_move_and_soon(change, seed):
    at = 100 + random.Random(seed).uniform(0, 10)
    others = [MemberPlan(f"m{n}", starts_at=3 * n, skew=7200 * (n - 1)) for n in range(3)]
    one = (
        MemberPlan("one", starts_at=at)
        if change == "join"
        else MemberPlan("one", 10, 0, at, change)
    )
    world = KeyWorld(KeyPlan((*others, one), seed=seed)).run(at - 1e-3)
    before = [member.keys() for member in world.members]
    assert world.owned() == KEYS

    world.run(at + (60 if change in ("join", "crash") else 1))

    assert world.owned() == KEYS
    after = [member.keys() for member in world.members]
    moved = before[-1] | after[-1]
    assert moved and bool(after[-1]) == (change == "join")
    assert all(old ^ new <= moved for old, new in zip(before, after, strict=True))
    assert all(lost <= moved for when, _, lost in world.losses if when >= at)
