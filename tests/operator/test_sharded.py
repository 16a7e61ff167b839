"""`@membership.sharded` under stock `kopf run`. tests/faults/test_sharded.py has the deploys."""

import functools
import re
import runpy
from datetime import UTC, datetime

import kopf
import pytest

from lease_identity.lease.key_report import key_digest
from lease_identity.operator import install
from lease_identity.operator.sharding.rules import FreshVersions, without_overdue_time
from lease_identity.ownership.rules.share import Obstacles
from tests.faults.hosts import wait_for_renewals
from tests.ownership.keys import ALONE, JOINED
from tests.support.waiting import wait_for_value, wait_until
from tests.support.widgets import CHANGES, FINALIZER, Widgets, define, named, once_each

NAMES = named(16)


@pytest.fixture
def widgets(api, launcher, tmp_path):
    return Widgets(api, launcher, tmp_path)


def mentioned(replica):
    return set(re.findall(r"\[test-\w+/(\w+)\]", replica.log))


def test_each_kind_of_handler_runs_on_the_owner_and_the_others_write_and_log_nothing(api, widgets):
    others = """
        @kopf.on.field("widgets", field="spec.size")
        @membership.sharded
        def resized(name, old, new, **_):
            if old is not None:
                note("field", name, [old, new])

            @kopf.subhandler(id="part")
            def part(**_):
                note("sub", name, new)

        @kopf.on.event("widgets")
        @membership.sharded
        def event(name, type, **_):
            note(f"event {type}", name)

        @kopf.timer("widgets", interval=0.5)
        @membership.sharded
        def timer(name, **_):
            note("timer", name)

        @kopf.daemon("widgets")
        @membership.sharded
        async def daemon(name, stopped, **_):
            note("daemon", name)
            await stopped.wait()
            note("daemon stops", name, stopped.reason.name)

        @kopf.index("widgets")
        def everywhere(name, **_):
            note("index", name)
    """
    replicas = widgets.start_owning(2, CHANGES, others)
    # A replica needs a moment to read the other's report. An earlier event would lose its type.
    for replica in replicas:
        wait_for_renewals(api, replica.lease_name)
    widgets.create(NAMES)
    widgets.wait_until_handled()
    widgets.update(NAMES, size=2)
    widgets.wait_until_handled()
    widgets.wait_for("timer", NAMES)
    owners = widgets.owners()
    assert {each["status"]["create"] for each in widgets.stored().values()} == {"done"}
    assert all(FINALIZER in each["metadata"]["finalizers"] for each in widgets.stored().values())
    widgets.delete(NAMES)
    wait_for_value(widgets.stored, {})
    widgets.wait_for("event DELETED", NAMES)

    for what in ("create", "update", "delete", "field", "daemon", "event ADDED", "event DELETED"):
        assert widgets.count(what) == once_each(NAMES), what
    assert widgets.count("sub") == once_each(NAMES * 2)
    assert {each.detail for each in widgets.notes("daemon stops")} == {"RESOURCE_DELETED"}
    assert all(v.replica is owners[v.name] for v in widgets.notes() if v.what != "index")
    for replica in replicas:
        its_own = {name for name in NAMES if owners[name] is replica}
        assert {*widgets.writes(replica)} == mentioned(replica) == its_own
        assert {each.name for each in widgets.notes("index") if each.replica is replica} == {*NAMES}
        assert not re.search(r"WARNING|ERROR|Traceback", replica.log)


def test_a_join_moves_daemons_and_timers_without_overlap_and_resumes_the_objects(widgets):
    handlers = """
        @kopf.on.resume("widgets")
        @membership.sharded
        def resume(name, **_):
            note("resume", name)

        @kopf.daemon("widgets")
        @membership.sharded
        def polite(name, stopped, **_):
            note("polite", name, "begin")
            while not stopped:
                stopped.wait(60)
            time.sleep(0.2)
            note("polite", name, "end")

        @kopf.daemon("widgets", cancellation_timeout=1)
        @membership.sharded
        async def deaf(name, **_):
            note("deaf", name, "begin")
            try:
                await asyncio.Event().wait()
            finally:
                note("deaf", name, "end")

        @kopf.timer("widgets", interval=0.1)
        @membership.sharded
        async def timer(name, **_):
            note("timer", name, "begin")
            await asyncio.sleep(0.1)
            note("timer", name, "end")

        @kopf.on.startup()
        def a_thread_for_each_daemon(settings, **_):
            settings.execution.max_workers = 50
    """

    def running(what):
        return {each.name: each.replica for each in widgets.notes(what) if each.detail == "begin"}

    def all_run_on(owners):
        for what in ("polite", "deaf", "timer"):
            wait_for_value(functools.partial(running, what), owners)

    widgets.create(NAMES)
    (first,) = widgets.start_owning(1, handlers)
    widgets.wait_until_handled()
    (second,) = widgets.start_owning(1, handlers)
    all_run_on(owners := widgets.owners())
    widgets.wait_for("resume", moved := [name for name in NAMES if owners[name] is second])
    assert second.terminate() == 0
    all_run_on(dict.fromkeys(NAMES, first))

    assert widgets.count("resume") == once_each(moved) != once_each([])
    for name in NAMES:
        for what in ("polite", "deaf", "timer"):
            steps = [each.detail for each in widgets.notes(what) if each.name == name]
            assert steps == (["begin", "end"] * len(steps))[: len(steps)], (name, what)
    assert widgets.count("polite") == once_each(NAMES + moved * 4)
    assert "cannot pick up" not in first.log + second.log


def test_retries_and_timeouts_count_only_real_tries_also_across_owners(widgets):
    handlers = """
        @kopf.on.create("widgets", retries=3, backoff=0.1)
        @membership.sharded
        def counted(name, retry, **_):
            note("try", name, retry)
            raise kopf.TemporaryError("not yet", delay=4 if retry == 0 else 0.1)

        @kopf.on.create("widgets", timeout=2)
        @membership.sharded
        def timed(name, runtime, **_):
            note("timed", name)
    """
    widgets.create(NAMES)  # The first replica sees them for 2.5 s before it owns them.
    first, _ = widgets.start_owning(2, handlers)
    widgets.wait_for("try", NAMES)
    assert first.terminate() == 0
    widgets.wait_until_handled()
    for name in NAMES:
        assert [each.detail for each in widgets.notes("try") if each.name == name] == [0, 1, 2]
    assert widgets.count("timed") == once_each(NAMES)


def test_the_events_that_a_crashed_replica_missed_are_repeated_without_a_write(widgets):
    handlers = """
        @kopf.on.event("widgets")
        @membership.sharded
        async def event(name, type, spec, **_):
            child = {}
            kopf.adopt(child)
            note(f"{type} {spec['size']}", child["metadata"]["ownerReferences"][0]["name"])
    """
    widgets.create(NAMES)
    crashed, survivor = widgets.start_owning(2, handlers, verbs=())
    owners = widgets.owners()  # The first replica had every widget at first, so ask for these.
    wait_until(lambda: owners.items() <= {(v.name, v.replica) for v in widgets.notes("None 1")})
    missed = {name for name, owner in owners.items() if owner is crashed}
    crashed.kill()
    widgets.update(kept := NAMES[:8], size=2)
    widgets.delete(NAMES[8:])

    widgets.wait_for("DELETED 1", NAMES[8:])
    wait_for_value(lambda: widgets.count("None 2") + widgets.count("MODIFIED 2"), once_each(kept))
    assert widgets.count("DELETED 1") == once_each(NAMES[8:])
    assert {*widgets.count("None 2")} == missed & {*kept}
    assert widgets.writes(survivor) == {}


def test_the_operators_own_storage_is_used_and_a_repeated_event_may_patch(widgets):
    handlers = """
        @kopf.on.event("widgets")
        @membership.sharded
        def event(type, patch, **_):
            if type is None:
                patch.status["seen"] = True
                return "listed"

        @kopf.on.startup()
        def configure(settings, **_):
            settings.persistence.progress_storage = kopf.StatusProgressStorage()
            settings.persistence.diffbase_storage = kopf.StatusDiffBaseStorage()
    """
    widgets.create(NAMES)
    widgets.start_owning(1, CHANGES, handlers)

    def results():
        statuses = (each.get("status", {}) for each in widgets.stored().values())
        return {(v.get("seen"), v.get("event"), v.get("create"), "kopf" in v) for v in statuses}

    wait_for_value(results, {(True, "listed", "done", True)})
    assert widgets.count("create") == once_each(NAMES)
    assert not any("annotations" in each["metadata"] for each in widgets.stored().values())


def test_a_replica_whose_startup_keeps_failing_gets_no_objects(widgets):
    stuck = """
        @kopf.on.startup(backoff=1)
        def connect(retry, **_):
            raise kopf.TemporaryError(f"no database at try {retry}", delay=1)
    """
    widgets.start(CHANGES, stuck, takes_keys=False).wait_for_log("no database at try 3")
    widgets.create(NAMES)
    widgets.start(CHANGES)
    widgets.wait_for("create", NAMES)


def test_a_storage_that_cannot_touch_an_object_is_reported(widgets):
    storage = """
        class Storage(kopf.AnnotationsProgressStorage):
            def touch(self, **_): pass

        @kopf.on.startup()
        def configure(settings, **_):
            settings.persistence.progress_storage = Storage()
    """
    widgets.create(["w"])
    widgets.start(CHANGES, storage).wait_for_log("cannot pick up a Widget: the touch of kopf's")


def test_peering_pauses_no_replica_and_asking_for_it_is_refused(api, widgets):
    define(api, "kopf.dev", "KopfPeering")
    peering = {"apiVersion": "kopf.dev/v1", "kind": "KopfPeering", "metadata": {"name": "default"}}
    peering["status"] = {"other": {"priority": 100, "lifetime": 3600}}
    api.call("POST", f"/apis/kopf.dev/v1/namespaces/{api.namespace}/kopfpeerings", peering)
    lazy = """
        @kopf.on.event("widgets")
        def event(uid, **_):
            membership.group.owns(uid)

        @kopf.on.startup()
        def configure(settings, **_):
            settings.peering.name = "none"
    """
    widgets.create(NAMES)
    by_default = widgets.start(CHANGES, flags=())
    asking = widgets.start(flags=["--peering=default"], takes_keys=True)
    late = widgets.start(lazy, flags=())

    widgets.wait_for("create", NAMES)
    assert "kopf's peering is off" in by_default.log
    assert asking.wait_exit() != 0
    assert "cannot use peering" in asking.log
    assert api.get_lease(asking.lease_name) is None
    late.wait_for_log("this replica cannot take keys.*run it with --standalone")


@pytest.mark.parametrize(
    ("decorators", "cause"),
    [
        ('kopf.index("widgets", id="other") membership.sharded', "needs the whole index"),
        ('on.validate("widgets") membership.sharded', "to any replica"),
        ("kopf.on.cleanup() membership.sharded functools.cache", "has no owner"),
        ('membership.sharded on.event("widgets")', "put @sharded under"),
        ('on.create("widgets") membership.sharded kopf.timer("widgets")', "put @sharded under"),
        ('kopf.timer("widgets", timeout=60) membership.sharded', "use retries="),
        ('kopf.daemon("widgets", timeout=60) membership.sharded', "use retries="),
    ],
)
def test_a_wrong_use_is_refused_when_the_handler_is_defined(where, tmp_path, decorators, cause):
    lines = "".join(f"    @{each}\n" for each in re.split("(?<!,) ", decorators))
    (file := tmp_path / "wrong.py").write_text(f"if True:\n{lines}    def wrong(**_): pass")
    before = kopf.get_default_registry()
    kopf.set_default_registry(kopf.OperatorRegistry())
    names = {"kopf": kopf, "on": kopf.on, "functools": functools, "membership": install(**where)}
    try:
        with pytest.raises(TypeError, match=f"the handler 'wrong' cannot be sharded: .*{cause}"):
            runpy.run_path(str(file), names)
    finally:
        kopf.set_default_registry(before)


LATE_STORAGE = """
    @kopf.on.startup(backoff=0.1)
    def configure(settings, retry, **_):
        assert retry > 1
        settings.persistence.{}Storage()
"""


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("kopf.on.login()(membership.sharded(lambda **_: None))", "has no owner"),
        (LATE_STORAGE.format("progress_storage = kopf.StatusProgress"), "was replaced"),
        (LATE_STORAGE.format("diffbase_storage = kopf.StatusDiffBase"), "was replaced"),
    ],
    ids=["login", "progress", "diffbase"],
)
def test_a_wrong_use_that_shows_later_ends_the_operator_before_it_writes(widgets, wrong, cause):
    widgets.create(NAMES)
    replica = widgets.start(CHANGES, wrong)
    assert replica.wait_exit() != 0
    assert re.search(f"cannot be sharded: .*{cause}", replica.log)
    assert widgets.writes(replica) == {}


def test_a_sharded_handler_keeps_the_name_under_which_kopf_has_stored_its_progress(where):
    membership = install(**where, registry=kopf.OperatorRegistry())

    def reconcile(size, **_):
        """Its text."""

    sharded = membership.sharded(functools.partial(reconcile, 3))
    assert (sharded.__qualname__, sharded.__doc__) == (reconcile.__qualname__, "Its text.")
    with pytest.raises(TypeError, match="put @sharded on a function, not on 'widgets'"):
        membership.sharded("widgets")


def test_a_version_is_fresh_from_our_own_write_until_the_roster_changes():
    fresh = FreshVersions()
    assert not fresh.includes("a", "100", ALONE)
    fresh.wrote("100", ALONE, ALONE)
    fresh.wrote("99", ALONE, ALONE)
    assert [fresh.includes("a", v, ALONE) for v in ("98", "99", "1000")] == [False, True, True]
    assert not fresh.includes("a", "1000", ALONE._replace(epoch=ALONE.epoch + 1))

    fresh.wrote("200", ALONE, JOINED)
    assert not fresh.includes("a", "1000", JOINED), "it was sent before the roster changed"
    blocked = JOINED._replace(obstacles=Obstacles(held=frozenset([frozenset([key_digest("a")])])))
    fresh.wrote("300", blocked, JOINED)
    assert [fresh.includes(key, "300", JOINED) for key in "ab"] == [False, True]


@pytest.mark.parametrize(
    ("record", "started"),
    [
        ({"retries": 0}, 50),
        ({"retries": 1, "delayed": 20}, 40),
        ({"retries": 1, "delayed": 55}, 10),
        ({"retries": 1, "stopped": 20}, 10),
    ],
)
def test_the_time_for_which_a_try_was_overdue_does_not_count(record, started):
    def at(second):
        return datetime(2026, 1, 1, 0, 0, second, tzinfo=UTC)

    times = {"started": 10} | {key: v for key, v in record.items() if key != "retries"}
    record = record | {key: at(second).isoformat() for key, second in times.items()}
    assert datetime.fromisoformat(without_overdue_time(record, at(50))["started"]) == at(started)
