"""`wait`. test_rules.py has the conditions, and tests/faults/test_gate.py the outages."""

import signal

import pytest

from tests.support.api import new_namespace_name
from tests.support.command import run_cli
from tests.support.leases import SLOW
from tests.support.notes import write_false_note
from tests.support.waiting import wait_for_value
from tests.support.workloads import Workload


def test_a_frozen_old_member_blocks_until_it_has_ended(api, start):
    api.create_lease("new", labels={"version": "2"}, annotations=SLOW)
    kept = {"release": False, "lease_duration": "1h"}
    old = start("hold", hostname="old", data={"version": "1"}, **kept).wait_ready()
    reader = api.create_account(["list"]).kubeconfig
    gate = start("wait", all={"version": "2"}, agree="version", kubeconfig=reader)
    who = f"{old.lease_name} (old)"
    gate.wait_for_log("has version=1")

    old.pause()
    gate.wait_for_log("is stale")
    assert gate.running
    old.send_signal(signal.SIGTERM)
    old.resume()

    assert (gate.wait_exit(), gate.output) == (0, "2\n")
    first, second, *_, last = gate.log.splitlines()
    assert first == f"waiting: {who} has version=1, not 2"
    assert second == f"waiting: {who} is stale and has version=1, not 2"
    assert last == "the conditions hold: 1 live, 1 stale"
    assert "cannot see a deploy: the verb 'list' on daemonsets, deployments, pods" in gate.log


def test_the_timeout_names_everyone_who_blocks(api, cli):
    names = api.create_leases(10, group="web", age=100)

    result = cli("wait", f"{api.namespace}/web", "--timeout=1s", namespace=None, expected=0)

    lines = result.stderr.splitlines()
    waiting, (error, *blockers) = lines[:8], lines[8:]
    assert (result.returncode, result.stdout) == (1, "")
    assert waiting[-1] == f"waiting: {sorted(names)[7]} is stale and 2 more"
    assert error == "error: the conditions do not hold after 1s:"
    assert blockers == [f"  {name} is stale" for name in sorted(names)]


def test_it_follows_the_workload_and_passes_when_all_are_gone(api, start):
    workload = Workload(api, "web", 2)
    api.create_lease("a", group="web", annotations=SLOW)
    gate = start("wait", "web", expected="auto")
    gate.wait_for_log(r"1 live \(expected 2\)")
    workload.scale(0)
    gate.wait_for_log(r"1 live \(expected 0\); a is live")

    api.delete_lease("a")

    assert gate.wait_exit() == 0


def test_a_crashed_member_with_a_note_does_not_block(api, cli):
    api.create_lease("new", annotations=SLOW | {"data.lease-identity/codecs": "gzip,\x1bzstd"})
    api.create_lease("old", annotations=SLOW)
    write_false_note(api, "old")

    result = cli("wait", "--timeout=0", supports={"codecs": "gzip"}, agree="codecs", expected=1)

    assert (result.returncode, result.stdout) == (0, "gzip,\\x1bzstd\n")


@pytest.mark.parametrize(
    ("case", "status", "cause"),
    [
        ("empty", 1, "has no Leases"),
        ("missing", 1, "there is no namespace"),
        ("forbidden", 3, "the verb 'list' on leases is not granted"),
    ],
)
def test_what_it_cannot_see_never_passes(api, cli, case, status, cause):
    flags = {
        "empty": dict,
        "missing": lambda: {"namespace": new_namespace_name()},
        "forbidden": lambda: {"kubeconfig": api.create_account([]).kubeconfig},
    }[case]()

    result = cli("wait", "--timeout=0", expected=0, **flags)

    assert result.returncode == status
    assert cause in result.stderr


def test_the_members_of_another_group_never_open_the_gate(api, cli):
    api.create_lease(group="cart", labels={"version": "2"}, annotations=SLOW)
    selector = {"LEASE_IDENTITY_SELECTOR": "version=2"}

    result = cli("wait", "checkout", "--timeout=0", all={"version": "2"}, env=selector)

    assert (result.returncode, "members of other groups (cart)" in result.stderr) == (1, True)


def test_a_namespace_that_is_deleted_meanwhile_does_not_pass(api, start):
    api.create_lease("a", annotations=SLOW)
    gate = start("wait", expected=0)
    gate.wait_for_log("a is live")

    api.delete_namespace()

    wait_for_value(lambda: "the group has no members" in gate.log or gate.returncode, True)
    gate.send_signal(signal.SIGINT)
    assert gate.wait_exit() == 130


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ([], "a condition is missing"),
        (["--all", "version="], "--all: the value of version is empty"),
        (["--all=", "--all=a=1"], "--all: '' is not valid"),
        (["--supports=a=1,b=2"], "--supports: 'a=1,b=2' is not valid; use one KEY=VALUE"),
        (["--all=a=1", "--all=a=2"], "--all: 'a' has two values"),
        (["--expected=5", "--expected=1"], "--expected: it has more than one value"),
        (["--expected=1", "--timeout=soon"], "--timeout: 'soon' is not a valid duration"),
    ],
)
def test_a_wrong_setting(words, error):
    result = run_cli("wait", *words)
    assert (result.returncode, result.stderr.startswith(f"error: {error}")) == (2, True)


def test_the_labels_of_a_predecessor_do_not_open_the_gate(api, start, cli):
    first = start("hold", stable_id="db-0", label={"version": "2", "zone": "a"}).wait_ready()
    assert first.terminate() == 0
    api.patch_lease(first.lease_name, {"metadata": {"labels": {"team": "shop"}}})

    start("hold", stable_id="db-0", label={"zone": "b"}).wait_ready()

    result = cli("wait", "--timeout=0", all={"version": "2"})
    assert (result.returncode, "has no version" in result.stderr) == (1, True)
    assert cli("wait", "--timeout=0", all={"team": "shop", "zone": "b"}).returncode == 0
