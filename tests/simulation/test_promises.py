"""Checks the guarantees in many seeded simulations, and that the simulations can find bugs."""

import math
from dataclasses import replace

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from lease_identity.collect.rules import CollectionRule
from lease_identity.view.rules.store import LeaseStore
from lease_identity.view.rules.trust import OwnWrites
from lease_identity.view.rules.view import View
from tests.simulation.world import CollectorPlan, HolderPlan, Plan, World
from tests.support.values import seeded

FAULTS_END = 900

INTERVALS = st.sampled_from([5, 10, 20])
# Without shrinking, which takes minutes.
many_worlds = settings(seeded, max_examples=100, phases=[Phase.generate])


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


@st.composite
def with_wrong_servers(draw, plans):
    """Each Date header may be wrong, and each holder may write through a wrong apiserver.

    A process with a wrong Date has a correct clock, and so does a holder with a wrong stamp. If
    both are wrong, they may agree with each other, and then no reader can know.
    """

    def holder(plan):
        skew = draw(st.sampled_from([0, 0, -7200, -60, -7, 25, 120]))
        return replace(plan, stamp_skew=skew, skew=0) if skew else plan

    def collector(plan):
        date = draw(st.sampled_from([0, 15, 60, 7200, -120, "missing", "frozen"]))
        plan = replace(plan, holder=holder(plan.holder), date=date)
        return replace(plan, holder=replace(plan.holder, skew=0)) if date else plan

    plan = draw(plans)
    return replace(
        plan,
        holders=tuple(map(holder, plan.holders)),
        collectors=tuple(map(collector, plan.collectors)),
    )


@st.composite
def with_other_software(draw, plans):
    """A holder that renews up to 12 times more slowly than a collector, three times a duration."""
    interval, states_interval = draw(st.sampled_from([20, 60])), draw(st.booleans())
    other = replace(
        draw(holders(st.just(interval))), duration=3 * interval, states_interval=states_interval
    )
    if not states_interval and other.skew < 0:
        # Until its first renewal it looks back-dated, so let it renew before any collector starts.
        other = replace(other, starts_at=-2 * interval)
    plan = draw(plans)
    return replace(plan, holders=(*plan.holders, other))


def check_safety(world):
    holders = world.plan.all_holders
    one_clock = not any(holder.stamp_skew for holder in holders)
    for deletion in world.deletions:
        assert not deletion.could_have_renewed, "a renewing holder was collected"
        if deletion.plan.skew >= 0 and one_clock:
            age = deletion.at - deletion.last_renewal
            assert age >= deletion.plan.duration, "a Lease went before its duration"


def check_collection(plan):
    world = World(plan, checks_counts=False).run(plan.collected_at)
    check_safety(world)
    alive = {name for name, holder in world.holders.items() if holder.plan.dies_at == math.inf}
    assert set(world.leases) == alive


def check_counts(plan):
    world = check_no_count_is_wrong(plan)
    assert all(each.view.not_current_reason(world.now) is None for each in world.collectors)


def check_no_count_is_wrong(plan):
    # If the API works for less than an interval between faults, some holders renew by luck and the
    # others really cannot.
    faults = plan.outages + plan.refusals + plan.restores
    assume(not any(0 < start - end <= 11 for start, _ in faults for _, end in faults))
    world = World(plan).run(plan.calm_at + 200)
    assert world.miscounted == [], "a count was wrong"
    return world


@st.composite
def counting_plans(draw):
    plan = draw(plans(intervals=st.just(10), event_loss=(0, 1)))
    # An instance that starts just when a fault ends cannot know about that fault.
    collectors = [replace(c, holder=replace(c.holder, starts_at=0)) for c in plan.collectors]
    return replace(plan, collectors=tuple(collectors))


@st.composite
def late_readers(draw):
    """They hold no Lease, and find members that are running and members that have died."""
    plan = draw(counting_plans())
    readers = [
        replace(
            each, holds=False, holder=replace(each.holder, starts_at=draw(st.integers(115, 800)))
        )
        for each in plan.collectors
    ]
    return replace(plan, collectors=tuple(readers), outages=(), refusals=())


@st.composite
def restored_plans(draw):
    plan = draw(counting_plans())
    return replace(plan, restores=tuple((start + 0.5, end) for start, end in draw(spans(2))))


@many_worlds
@given(plans())
def test_only_the_dead_are_collected_and_all_of_them(plan):
    check_collection(plan)


@many_worlds
@given(with_wrong_servers(plans()))
def test_collection_with_wrong_servers(plan):
    check_safety(World(plan, checks_counts=False).run(plan.collected_at))


@many_worlds
@given(with_other_software(plans()))
def test_collection_with_slow_holders(plan):
    check_collection(plan)


@many_worlds
@given(counting_plans())
def test_counts_are_correct_or_absent(plan):
    check_counts(plan)


@many_worlds
@given(with_wrong_servers(counting_plans() | late_readers()))
def test_counts_with_wrong_servers(plan):
    check_counts(plan)


@many_worlds
@given(restored_plans())
def test_counts_when_etcd_is_restored_under_the_apiserver(plan):
    check_counts(plan)


class WithoutExpiry(CollectionRule):
    def is_due(self, observed, now):
        return observed.lease.name != self.own_name and self.was_silent(observed)


class WithoutSilence(CollectionRule):
    def was_silent(self, observed):
        return True


class SilenceByTheClockAlone(CollectionRule):
    def was_silent(self, observed):
        return self.own.latest - observed.renewal.seen_at >= self._required_silence(observed)


class SixIntervalsForEveryone(CollectionRule):
    def _required_silence(self, observed):
        return 6 * max(observed.interval, self.own.interval)


@st.composite
def slow_holders_in_an_outage(draw):
    plan = draw(with_other_software(plans(intervals=st.just(5))))
    return replace(plan, outages=((200, draw(st.integers(400, 500))),))


@st.composite
def one_late_stamp_during_refusals(draw):
    plan = draw(counting_plans())
    collector = CollectorPlan(HolderPlan(interval=10, duration=50))  # Other faults hide this one.
    plan = Plan(plan.holders, (collector,), seed=plan.seed)
    late = HolderPlan(interval=10, duration=50, stamp_skew=-7200, starts_at=draw(st.floats(0, 100)))
    return replace(plan, holders=(*plan.holders, late), refusals=draw(spans(2)) or ((200, 300),))


until_caught = settings(
    seeded, max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False
)


@pytest.mark.parametrize(
    ("broken_rule", "worlds", "harm"),
    [
        (WithoutExpiry, plans(), "before its duration"),
        (WithoutSilence, plans(), "renewing holder was collected"),
        (SilenceByTheClockAlone, slow_holders_in_an_outage(), "renewing holder was collected"),
        (SixIntervalsForEveryone, slow_holders_in_an_outage(), "renewing holder was collected"),
    ],
)
def test_dropping_a_condition_is_caught(broken_rule, worlds, harm):
    @until_caught
    @given(worlds)
    def check(plan):
        check_safety(World(plan, broken_rule, checks_counts=False).run(plan.collected_at))

    with pytest.raises(AssertionError, match=harm):
        check()


@pytest.mark.parametrize(
    ("owner", "rule", "worlds"),
    [
        (LeaseStore, "_was_seen_happening", one_late_stamp_during_refusals()),
        (View, "_find_doubted", with_wrong_servers(late_readers())),
        (OwnWrites, "missing", restored_plans()),
    ],
)
def test_dropping_a_rule_of_the_view_is_caught(monkeypatch, owner, rule, worlds):
    def nothing(*_):
        return None

    is_method = hasattr(owner, rule)
    monkeypatch.setattr(
        owner, rule, nothing if is_method else property(nothing, nothing), is_method
    )

    @until_caught
    @given(worlds)
    def check(plan):
        check_no_count_is_wrong(plan)

    with pytest.raises(AssertionError, match="a count was wrong"):
        check()
