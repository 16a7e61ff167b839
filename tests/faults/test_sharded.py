"""Replicas with `@membership.sharded` through a deploy, a crash, a freeze and a late watch."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import wait_for_value, wait_until
from tests.support.widgets import CHANGES, Widgets, named, once_each

FEW_WORKERS = """
    @kopf.on.startup()
    def configure(settings, **_):
        settings.queueing.worker_limit = 10
"""


@pytest.fixture
def widgets(api, launcher, tmp_path):
    return Widgets(api, launcher, tmp_path, interval=2)


def test_each_change_of_300_objects_is_handled_once_through_a_rolling_restart(widgets):
    names = named(300)
    old = widgets.start_owning(3, CHANGES, FEW_WORKERS)
    changes = {
        "create": lambda: widgets.create(names, seconds=0.3),
        "update": lambda: widgets.update(names, size=2),
        "delete": lambda: widgets.delete(names),
    }
    for replica, (what, change) in zip(old, changes.items(), strict=True):
        widgets.start(CHANGES, FEW_WORKERS).wait_for_log("it is new, and waits", 60)
        with ThreadPoolExecutor() as pool:
            changing = pool.submit(change)
            wait_until(lambda r=replica, w=what: f'"begin {w}"' in r.output)
            assert replica.terminate() == 0
            changing.result()
        widgets.wait_for(what, names, 120)
        widgets.wait_until_handled()
    wait_for_value(widgets.stored, {})

    for what in changes:
        assert widgets.count(what) == widgets.count(f"begin {what}") == once_each(names), what
    assert not any(re.search("ERROR|Traceback", each.log) for each in widgets.replicas)


def test_after_sigkill_none_is_lost_and_no_object_goes_before_its_handler_has_run(widgets):
    created, updated, deleted = named(100, "c"), named(100, "u"), named(100, "d")
    killed, *_ = widgets.start_owning(3, CHANGES)
    widgets.create(updated + deleted)
    widgets.wait_until_handled(60)
    widgets.update(deleted, seconds=3)
    widgets.wait_until_handled(120)
    widgets.update(updated, size=2, seconds=0.5)
    widgets.create(created, seconds=3)
    widgets.delete(deleted)
    wait_until(lambda: '"begin delete"' in killed.output)
    killed.kill()

    def left():
        stored = widgets.stored()
        assert {*deleted} - {*stored} <= {*widgets.count("delete")}
        return {*stored}

    wait_for_value(left, {*created, *updated}, 60)
    widgets.wait_until_handled(60)
    assert {*widgets.count("create")} == {*created, *updated, *deleted}
    assert {each.name for each in widgets.notes("update") if each.detail == 2} == {*updated}
    repeated = {name for name, count in widgets.count("begin delete").items() if count > 1}
    assert repeated
    assert repeated <= {v.name for v in widgets.notes("begin delete") if v.replica is killed}


def test_a_handler_that_outlasts_kopfs_stop_is_not_cut_short(widgets):
    stopped, _ = widgets.start_owning(2, CHANGES)
    widgets.wait_for("begin create", names := widgets.create(named(20), seconds=4))
    assert stopped.terminate() == 0
    widgets.wait_until_handled()
    assert widgets.count("begin create") == widgets.count("create") == once_each(names)
    assert '"create"' in stopped.output


def test_a_new_owner_that_is_behind_with_its_events_repeats_nothing(widgets):
    behind = """
        @kopf.on.event("widgets")
        async def late(**_):
            while not may_go_on():
                await asyncio.sleep(0.05)
    """
    names = named(20)
    (first,) = widgets.start_owning(1, CHANGES)
    second = widgets.start(CHANGES, behind)
    second.wait_for_log("it is new, and waits")
    second.pause()
    widgets.create(names)
    widgets.wait_until_handled()
    widgets.update(names, size=2)
    widgets.wait_until_handled()
    second.resume()
    assert first.terminate() == 0
    second.wait_for_log("owns its keys now")

    widgets.go_on()  # It now owns every object, and sees each one as it was at its creation.
    widgets.update(names, size=3)
    widgets.wait_until_handled()
    assert widgets.count("create") == once_each(names)
    for name in names:
        assert [each.detail for each in widgets.notes("update") if each.name == name] == [2, 3]


def test_a_frozen_replica_stores_nothing_about_the_handlers_that_lost_their_claims(widgets):
    handlers = """
        @kopf.on.create("widgets", retries=1)
        @membership.sharded
        def create(name, patch, **_):
            note("begin create", name)
            while not may_go_on():
                time.sleep(0.05)
            patch.status["by"] = os.getpid()
    """
    names = named(6)
    (frozen,) = widgets.start_owning(1, handlers)
    widgets.wait_for("begin create", widgets.create(names))
    frozen.pause()
    widgets.go_on()
    (other,) = widgets.start_owning(1, handlers)
    widgets.wait_until_handled()
    frozen.resume()
    wait_for_value(lambda: frozen.log.count("its claim was lost"), len(names))
    assert frozen.terminate() == 0
    assert {each["status"]["by"] for each in widgets.stored().values()} == {other.pid}


def test_a_join_takes_over_the_calls_that_still_wait_for_a_thread(widgets):
    handlers = """
        @kopf.on.create("widgets")
        @membership.sharded
        def create(name, **_):
            note("create", name)
            while os.getpid() == int(FIRST.read_text()) and not may_go_on():
                time.sleep(0.05)

        @kopf.on.startup()
        def configure(settings, **_):
            settings.execution.max_workers = 1
            FIRST.exists() or FIRST.write_text(str(os.getpid()))

        import pathlib
        FIRST = pathlib.Path(os.environ["GO_ON"]).with_name("first")
    """
    names = widgets.create(named(30))
    (first,) = widgets.start_owning(1, handlers)
    (running,) = wait_until(lambda: widgets.count("create"))
    second = widgets.start(handlers)
    wait_until(lambda: len(widgets.count("create")) > 5)
    widgets.go_on()
    widgets.wait_until_handled()
    assert widgets.count("create") == once_each(names)
    assert f'"{running}"' not in second.output
    assert "ERROR" not in first.log
