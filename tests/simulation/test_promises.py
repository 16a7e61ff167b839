"""Checks the guarantees in many seeded simulations, and that the simulations can find bugs."""

import math
from dataclasses import replace

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from lease_identity.core.collection import CollectionRule
from tests.simulation.world import CollectorPlan, HolderPlan, Plan, World
from tests.support.values import seeded

FAULTS_END = 900
LONGEST_INTERVAL = 20
LONGEST_DURATION = 20 * LONGEST_INTERVAL
END = FAULTS_END + LONGEST_DURATION + 10 * LONGEST_INTERVAL

INTERVALS = st.sampled_from([5, 10, LONGEST_INTERVAL])
many_worlds = settings(seeded, max_examples=100)


@st.composite
def spans(draw, most):
    drawn = draw(st.lists(st.tuples(st.integers(0, 600), st.integers(1, 300)), max_size=most))
    return tuple((start, start + length) for start, length in drawn)


@st.composite
def holders(draw, intervals, mortal=True):
    interval = draw(intervals)
    return HolderPlan(
        interval=interval,
        duration=interval * draw(st.sampled_from([4, 5, 20])),
        skew=draw(st.sampled_from([0, 0, -7200, 7200, -30])),
        starts_at=draw(st.floats(0, 100)),
        dies_at=draw(st.just(math.inf) | st.floats(100, FAULTS_END)) if mortal else math.inf,
    )


@st.composite
def plans(draw, intervals=INTERVALS, event_loss=(0, 0.3, 1)):
    collectors = st.builds(
        CollectorPlan,
        holder=holders(intervals, mortal=False),
        pauses=spans(2),
        event_delay=st.sampled_from([0, 1, 100]),
        event_loss=st.sampled_from(event_loss),
    )
    return Plan(
        holders=tuple(draw(st.lists(holders(intervals), min_size=2, max_size=8))),
        collectors=tuple(draw(st.lists(collectors, min_size=1, max_size=3))),
        outages=draw(spans(2)),
        refusals=draw(spans(2)),
        seed=draw(st.integers(0, 2**32)),
    )


def check_safety(world):
    for deletion in world.deletions:
        assert not deletion.could_have_renewed, "a renewing holder was collected"
        if deletion.plan.skew >= 0:
            age = deletion.at - deletion.last_renewal
            assert age >= deletion.plan.duration, "a Lease went before its duration"


@many_worlds
@given(plans())
def test_only_the_dead_are_collected_and_all_of_them(plan):
    world = World(plan).run(END)
    check_safety(world)
    alive = {name for name, holder in world.holders.items() if holder.plan.dies_at == math.inf}
    assert set(world.leases) == alive


@many_worlds
@given(plans(intervals=st.just(10), event_loss=(0, 1)))
def test_counts_are_correct_or_absent(plan):
    # If the API works for less than an interval between faults, some holders renew by luck and the
    # others really cannot.
    faults = plan.outages + plan.refusals
    assume(not any(0 < start - end <= 11 for start, _ in faults for _, end in faults))
    # An instance that starts just when a fault ends cannot know about that fault.
    collectors = [replace(c, holder=replace(c.holder, starts_at=0)) for c in plan.collectors]
    world = World(replace(plan, collectors=tuple(collectors))).run(FAULTS_END + 100)
    assert world.miscounted == []
    assert all(each.view.not_current_reason(world.now) is None for each in world.collectors)


class WithoutExpiry(CollectionRule):
    def is_due(self, observed, now):
        return observed.lease.name != self.own_name and self.witnessed(observed)


class WithoutWitness(CollectionRule):
    def witnessed(self, observed):
        return True


class WitnessByTheClockAlone(CollectionRule):
    def witnessed(self, observed):
        return self.own.latest - observed.seen_at >= 6 * max(observed.interval, self.own.interval)


@pytest.mark.parametrize(
    ("broken_rule", "harm"),
    [
        (WithoutExpiry, "before its duration"),
        (WithoutWitness, "renewing holder was collected"),
        (WitnessByTheClockAlone, "renewing holder was collected"),
    ],
)
def test_dropping_a_condition_is_caught(broken_rule, harm):
    @settings(seeded, max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False)
    @given(plans())
    def check(plan):
        check_safety(World(plan, broken_rule).run(END))

    with pytest.raises(AssertionError, match=harm):
        check()
