"""Groups that come and go, their limits, and what may be deleted in them."""

import math

import pytest

from lease_identity.collect.rules import CollectionRule
from lease_identity.hold.rules import WriteProof
from lease_identity.lease.down_note import DownNote
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.state import State
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View
from lease_identity.view.settings import make_scope
from tests.support.values import NAMESPACE, at, lease, make_profile
from tests.support.views import Feed, current, new_view, scope_of_run

FOREIGN = {"interval": None}


def observer():
    views = GroupViews(make_scope(all_namespaces=True))
    return views, Feed(views)


def operator():
    own = WriteProof(10.0)
    own.succeeded(0, 0)
    views = GroupViews(scope_of_run(group="g", all_namespaces=True), own, "holder-me")
    return views, Feed(views), own


def member(name, where, **fields):
    namespace, group = where.split("/")
    return lease(name, namespace=namespace, group=group, **fields)


def members(views):
    return {str(view.key): sorted(view.store.leases) for view in views}


def get(views, where) -> View:
    return views.get(GroupKey(*where.split("/")))


def test_a_group_exists_while_it_has_a_lease_of_ours_or_a_workload():
    views, feed = observer()
    feed.list(0, 1, member("a", "x/web"), member("a", "y/web"), member("b", "x/other", **FOREIGN))
    assert members(views) == {"x/web": ["a"], "y/web": ["a"]}

    feed.deletion(1, "a", 2, namespace="x")
    feed.event(1, member("c", "x/other", version=3))
    views.set_workloads({GroupKey("z", "new")}, at(1))
    assert members(views) == {"y/web": ["a"], "x/other": ["b", "c"], "z/new": []}
    assert get(views, "z/new").not_current_reason(1) is None

    views.set_workloads(set(), at(2))
    feed.list(2, 9)
    assert members(views) == {}


def test_a_lease_moves_with_its_label():
    views, feed = observer()
    feed.list(0, 1, member("a", "x/old"))
    feed.event(1, member("a", "x/new", version=2))
    assert members(views) == {"x/new": ["a"]}


def test_an_older_page_does_not_bring_a_group_back():
    views, feed = observer()
    feed.list(0, 1, member("a", "x/web"))
    feed.list(1, 1, member("a", "x/web"), meanwhile=lambda: feed.deletion(1, "a", 2, "x"))
    assert members(views) == {}


def test_a_silent_group_goes_stale_by_the_events_of_others():
    views, feed = observer()
    feed.list(0, 1, *(member("a", f"x/g{n}") for n in range(50)))
    for now in range(5, 50, 5):
        feed.event(now, member("a", "x/g0", renewed=now, version=now))
    assert [current(view).counts().leases[State.LIVE] for view in views] == [1] + [0] * 49


def test_an_event_updates_only_its_own_group(monkeypatch):
    _, feed = observer()
    feed.list(0, 1, *(member("a", f"x/g{n}") for n in range(500)))
    updated = []
    monkeypatch.setattr(View, "catch_up", lambda view, _: updated.append(view.key.name))
    feed.event(1, member("a", "x/g7", renewed=1, version=2))
    assert updated == ["g7"]


@pytest.mark.parametrize(
    ("where", "fields", "deletable"),
    [
        ("x/web", {}, True),
        ("x/web", FOREIGN, False),
        ("x/web", FOREIGN | {"duration": None}, False),
        ("kube-system/web", {}, False),
        ("kube-node-lease/web", {}, False),
        (f"{NAMESPACE}/g", FOREIGN, True),  # In a named group, every Lease is collected.
        ("x/web", {"name": "me"}, True),  # Our stable id, in another namespace.
    ],
)
def test_what_may_be_deleted(where, fields, deletable):
    views, feed, own = operator()
    value = member(**{"name": "a", "where": where, "renewed": -9000, **fields})
    feed.list(0, 1, value, member("ours", where))
    view = get(views, where)
    rule = CollectionRule("me", 600, own).for_group(view)
    assert (rule.deletable_at(view.store.leases[value.name]) != math.inf) == deletable
    if fields == FOREIGN:
        views.trial_succeeded(view.key.namespace, 0, feed.at(0))
        assert (current(view).counts().max_overdue > 0) == deletable, (
            "it must not look like a stuck GC"
        )


def test_a_namespace_has_no_count_until_a_renewal_is_proven_there():
    views, feed, _ = operator()
    feed.list(0, 1, member("a", "x/web"), member("a", "y/web"), member("a", "kube-system/web"))
    assert set(views.proofs) == {"x", "y"}
    feed.event(1, member("new", "x/web", renewed=1, version=2))
    assert get(views, "x/web").not_current_reason(1) is NotCurrentReason.UNPROVEN

    feed.event(2, member("a", "x/web", renewed=2, version=3))
    views.proofs["y"].failed("a webhook", retry_at=5)
    assert get(views, "x/web").not_current_reason(2) is None
    assert get(views, "y/web").not_current_reason(2) is NotCurrentReason.REFUSED_THERE
    assert [each.trial_at() for each in views.proofs.values()] == [13, 5]


@pytest.mark.parametrize(("renewed", "counted_from"), [(0, 620), (-300, 520)])
def test_a_slow_member_gets_its_own_time_unless_it_was_stale_before(renewed, counted_from):
    view, feed = new_view()
    slow = lease(interval=60.0, renewed=renewed)
    feed.list(0, 1, slow)
    for now in range(500, 700, 10):
        feed.list(now, 1, slow)
        assert (view.not_current_reason(now) is None) == (now >= counted_from)


def reasons(views, now):
    return {view.key.name: view.not_current_reason(now) for view in views}


def test_a_group_past_its_limit_leaves_the_others_alone(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.store.MOST_LEASES_IN_GROUP", 3)
    views, feed = observer()
    feed.list(0, 1, *(member(name, "x/big") for name in "abcd"), member("e", "x/small"))
    assert reasons(views, 0) == {"big": NotCurrentReason.PARTIAL, "small": None}


def test_past_the_total_the_largest_group_gives_way(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.store.MOST_LEASES", 100)
    views, feed = observer()
    leases = [member(f"a{n}", "x/big") for n in range(100)]
    leases += [member(f"b{n}", f"y/small-{n % 2}") for n in range(20)]
    for now in (0, 1):
        feed.list(now, 1, *leases)
        assert reasons(views, now) == {
            "big": NotCurrentReason.PARTIAL,
            "small-0": None,
            "small-1": None,
        }
        assert sum(len(view.store.leases) for view in views) <= 100
    feed.list(2, 1, *leases[50:])
    feed.list(3, 1, *leases[50:])
    assert set(reasons(views, 3).values()) == {None}


def test_a_group_that_was_left_out_is_not_counted_from_a_part_of_it(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.groups.MOST_GROUPS", 1)
    views, feed = observer()
    late = [member(name, "x/late") for name in "bc"]
    feed.list(0, 1, member("a", "x/first"), *late)
    assert (views.groups_left_out, reasons(views, 0)) == (True, {"first": None})

    feed.list(1, 2, *late)
    feed.event(2, member("b", "x/late", renewed=2, version=3))
    assert reasons(views, 2) == {"late": NotCurrentReason.PARTIAL}
    feed.list(3, 3, *late)
    assert (views.groups_left_out, reasons(views, 3)) == (False, {"late": None})


def test_versions_joins_and_losses():
    view, feed = new_view()

    def versioned(name, version, second, **fields):
        time = f"1970-01-01T00:00:{second:02}.000000Z"
        profile = make_profile("ns", data={"a": "version", "version": version} if version else {})
        return lease(name, profile=profile, acquire_time=time, renew_time=time, **fields)

    feed.list(
        0,
        1,
        versioned("live", "2", 1),
        versioned("by-label", None, 2, labels=(("version", "label"),)),
        versioned("none", None, 9),
        versioned("stale", "1", 3, renewed=-100),
        versioned("crashed", "0", 4, down=DownNote("Error", "", ended=True)),
        versioned("stopped", "0", 5, down=DownNote("Stopped", "", ended=True)),
    )
    counts = current(view).counts()
    assert (counts.versions, counts.last_join, counts.last_loss) == ({"1", "2", "label"}, 9, 4)
