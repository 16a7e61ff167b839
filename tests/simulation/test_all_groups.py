"""The guarantees for groups with different intervals, in namespaces that fail separately."""

import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lease_identity.runtime import timing
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.trials import Trials
from lease_identity.view.rules.view import View
from tests.simulation.test_promises import check_safety, many_worlds, until_caught
from tests.simulation.world import CollectorPlan, HolderPlan, Plan, World

NAMESPACES = ["shop", "mail", "maps"]
INTERVAL = 10


@st.composite
def clusters(draw, intervals=(10, 10, 25, 60), faults=("outages", "refusals", "webhooks")):
    """One long fault, in the whole cluster, in the namespace `shop`, or for its first Lease."""
    holders = []
    for number in range(draw(st.integers(2, 6))):
        interval = draw(st.sampled_from(intervals))
        namespace = draw(st.sampled_from(NAMESPACES)) if number else "shop"
        holders += [
            HolderPlan(
                interval=interval,
                duration=4 * interval,
                starts_at=draw(st.floats(0, 60)),
                dies_at=draw(st.just(math.inf) | st.floats(100, 800)),
                namespace=namespace,
                group=f"group-{number}",
            )
            for _ in range(draw(st.integers(1, 2)))
        ]
    start = draw(st.integers(130, 300))
    span, fault = (start, start + draw(st.integers(40, 500))), draw(st.sampled_from(faults))
    collector = CollectorPlan(
        HolderPlan(INTERVAL, 60), event_loss=draw(st.sampled_from([0, 0, 1])), all_namespaces=True
    )
    spans = ((draw(st.sampled_from(["shop", "h0"])), span),) if fault == "webhooks" else (span,)
    return Plan(tuple(holders), (collector,), seed=draw(st.integers(0, 2**32)), **{fault: spans})


def check(plan):
    world = World(plan).run(plan.collected_at)
    check_safety(world)
    assert world.miscounted == [], "a count was wrong"
    alive = {name for name, holder in world.holders.items() if holder.plan.dies_at == math.inf}
    assert set(world.leases) == alive


@settings(many_worlds, max_examples=60)
@given(clusters() | clusters(intervals=(2, 10), faults=["webhooks"]))
def test_only_the_dead_are_collected_and_no_count_is_wrong(plan):
    check(plan)


@settings(many_worlds, max_examples=20)
@given(clusters(faults=["webhooks"]))
def test_a_webhook_takes_the_counts_only_in_its_own_namespace(plan):
    forever = (("shop", (200, math.inf)),)
    holders = tuple(replace(holder, dies_at=math.inf) for holder in plan.holders)
    world = World(replace(plan, holders=holders, webhooks=forever)).run(600)
    for view in world.collectors[0].views:
        assert (view.not_current_reason(world.now) is None) == (view.key.namespace != "shop")


def without_trials(add):
    def add_without(*arguments, **keywords):
        view = add(*arguments, **keywords)
        view.trials = None
        return view

    return add_without


def in_our_time(_view, wait_start, _observed):
    return wait_start + timing.SETTLE * INTERVAL


@pytest.mark.parametrize(
    ("owner", "rule", "broken", "harm"),
    [
        (GroupViews, "_add", without_trials(GroupViews._add), "a renewing holder was collected"),
        (Trials, "holds_up_count", lambda *_: False, "a count was wrong"),
        (View, "_settles_at", in_our_time, "a count was wrong"),
    ],
)
def test_dropping_a_rule_is_caught(monkeypatch, owner, rule, broken, harm):
    monkeypatch.setattr(owner, rule, broken)

    @until_caught
    @given(clusters())
    def search(plan):
        try:
            check(plan)
        except AssertionError as error:
            if harm in str(error):
                raise

    with pytest.raises(AssertionError, match=harm):
        search()
