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
    views = GroupViews(
        scope_of_run(group="g", all_namespaces=True), own, "holder-me", makes_trials=True
    )
    return views, Feed(views), own


def member(name, where, **fields):
    namespace, group = where.split("/")
    return lease(name, namespace=namespace, group=group, **fields)


def members(views):
    return {str(view.key): sorted(view.store.leases) for view in views}


def get(views, where) -> View:
    return views.get(GroupKey(*where.split("/")))


@pytest.mark.parametrize("label", ["lease-identity/requirements-of", "lease-identity/owners-of"])
@pytest.mark.parametrize(
    "scope", [{"all_namespaces": True}, {"all_groups": True}, {"selector": ""}]
)
def test_a_record_or_a_roster_is_in_no_view_so_nothing_can_count_or_delete_it(label, scope):
    views = GroupViews(make_scope(**scope))
    Feed(views).list(0, 1, lease("a"), lease("record", group=None, labels=((label, "g"),)))
    assert [*members(views).values()] == [["a"]]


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
        assert (current(view).counts().max_overdue > 0) == deletable, (
            "it must not look like a stuck GC"
        )


class Trying:
    """`run -A` and the members x/web/a, which is silent from time 0, and x/api/b."""

    def __init__(self, **fields):
        self.views, self.feed, self.own = operator()
        self.silent, self.now = member("a", "x/web", duration=40, **fields), 0
        self.advance(0)
        self.web = get(self.views, "x/web")

    def advance(self, until):
        for self.now in range(self.now, until + 1, 5):  # noqa: B020
            self.own.succeeded(self.now, self.now)
            other = member("b", "x/api", renewed=self.now, version=self.now + 2)
            self.feed.list(self.now, self.now + 2, self.silent, other)
        return reasons(self.views, self.now)["web"]

    def trial(self, problem=None):
        trials, observed = self.web.trials, self.web.store.leases["a"]
        if problem:
            trials.failed(observed, problem, self.now, 10)
        else:
            trials.passed(observed, self.now)
        self.views.update(self.web, at(self.now))

    @property
    def is_due(self):
        rule = CollectionRule("me", 600, self.own).for_group(self.web)
        return rule.is_due(self.web.store.leases["a"], self.now)


def test_a_silent_lease_is_stale_and_due_only_after_its_own_trial():
    run = Trying()
    assert (run.advance(10), run.web.trials.due(10)) == (None, [])
    assert (run.advance(20), len(run.web.trials.due(20))) == (None, 1)
    assert (run.advance(100), run.is_due) == (NotCurrentReason.UNTRIED, False)
    run.trial()
    assert (run.advance(115), run.is_due, run.web.trials.due(115)) == (None, False, [])
    assert (run.advance(120), run.is_due) == (None, True)
    run.trial("a policy")  # The one before the deletion.
    assert (run.advance(200), run.is_due) == (None, False)


def test_a_refused_lease_costs_only_its_own_group_and_gets_time_afterwards():
    run = Trying()
    run.advance(20)
    run.trial("a policy")
    assert (run.advance(30), run.advance(500)) == (None, NotCurrentReason.TRIAL_FAILED)
    assert str(run.web.snapshot(500)).endswith("(a: a policy)")
    assert (reasons(run.views, 500)["api"], run.is_due) == (None, False)
    run.trial()
    assert (run.advance(515), run.advance(525)) == (NotCurrentReason.SETTLING, None)


@pytest.mark.parametrize(
    ("problem", "reason"), [(None, None), ("a policy", NotCurrentReason.TRIAL_FAILED)]
)
def test_an_early_trial_is_repeated_before_the_member_counts_as_stale(problem, reason):
    run = Trying()
    run.advance(20)
    run.trial()
    assert (run.advance(25), run.web.trials.due(25)) == (None, [])
    assert (run.advance(30), len(run.web.trials.due(30))) == (None, 1)
    run.trial(problem)
    assert (run.advance(45), bool(run.web.trials.due(45))) == (reason, bool(problem))


@pytest.mark.parametrize(("ended", "due"), [(True, True), (False, False)])
def test_a_note_explains_the_silence_but_only_an_end_allows_the_deletion(ended, due):
    run = Trying(down=DownNote("Error", "", ended))
    assert (run.advance(100), run.is_due) == (None, due)


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_short_outage_does_not_make_a_fast_member_stale(comes_back):
    view, feed = new_view()

    def fast(name, now):
        return lease(name, interval=1.0, renewed=now, version=10 * now + ord(name))

    feed.list(0, 1, fast("a", 0), fast("b", 0))
    feed.event(6, fast("a", 6))
    assert view.not_current_reason(6) is NotCurrentReason.SETTLING
    for now in range(7, 12):
        for name in "ab" if comes_back else "a":
            feed.event(now, fast(name, now))
        assert (view.not_current_reason(now) is None) == (comes_back or now >= 10)
    assert current(view).counts().leases[State.LIVE] == 1 + comes_back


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
    monkeypatch.setattr("lease_identity.view.rules.room.MOST_LEASES_IN_GROUP", 3)
    views, feed = observer()
    feed.list(0, 1, *(member(name, "x/big") for name in "abcd"), member("e", "x/small"))
    assert reasons(views, 0) == {"big": NotCurrentReason.PARTIAL, "small": None}


@pytest.mark.parametrize(
    ("limit", "where"), [("MOST_BYTES", "y"), ("MOST_BYTES_IN_NAMESPACE", "x")]
)
def test_past_a_limit_in_bytes_the_largest_gives_way(monkeypatch, limit, where):
    monkeypatch.setattr(f"lease_identity.view.rules.room.{limit}", 1_000_000)
    views, feed = observer()
    labels = tuple((f"{n:0300}", "v" * 63) for n in range(64))
    leases = [member(f"a{n}", "x/big", labels=labels) for n in range(40)]
    leases += [member(f"b{n}", f"{where}/small-{n % 2}") for n in range(100)]
    for now in (0, 1):
        feed.list(now, 1, *leases)
        assert reasons(views, now) == {
            "big": NotCurrentReason.PARTIAL,
            "small-0": None,
            "small-1": None,
        }
        assert sum(view.store.size for view in views) <= 1_000_000
    feed.list(2, 1, *leases[30:])
    feed.list(3, 1, *leases[30:])
    assert set(reasons(views, 3).values()) == {None}


def test_a_lease_that_grows_past_the_limit_is_left_out(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.room.MOST_BYTES_IN_NAMESPACE", 5000)
    views, feed = observer()
    feed.list(0, 1, member("a", "x/web"))
    feed.event(1, member("a", "x/web", version=2, labels=(("k" * 300, "v"),) * 64))
    assert (reasons(views, 1), members(views)) == ({"web": NotCurrentReason.PARTIAL}, {"x/web": []})


def test_a_namespace_with_too_many_groups_gives_way_to_the_others(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.groups.MOST_GROUPS", 100)
    views, feed = observer()
    flood = [member(f"a{n}", f"flood/g{n}", **FOREIGN) for n in range(150)]
    for now in (0, 1):
        feed.list(now, 1, *flood, *(member("a", f"shop/web-{n}") for n in range(15)))
        counted = [current(view).members() for view in views.views_in("shop")]
        assert (views.left_out, len(counted)) == ({"flood"}, 15)


def test_a_group_that_was_left_out_is_not_counted_from_a_part_of_it(monkeypatch):
    monkeypatch.setattr("lease_identity.view.rules.groups.MOST_GROUPS", 1)
    views, feed = observer()
    late = [member(name, "x/late") for name in "bc"]
    feed.list(0, 1, member("a", "x/first"), *late)
    assert (views.left_out, reasons(views, 0)) == ({"x"}, {"first": None})

    feed.list(1, 2, *late)
    feed.event(2, member("b", "x/late", renewed=2, version=3))
    assert reasons(views, 2) == {"late": NotCurrentReason.PARTIAL}
    feed.list(3, 3, *late)
    assert (views.left_out, reasons(views, 3)) == (set(), {"late": None})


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
