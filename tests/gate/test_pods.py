"""`wait` with pods and workloads in the API. test_lineup.py has the rules."""

import asyncio
import contextlib

import pytest

from lease_identity import ApiError, Identity, WaitTimeout, wait_for_members
from tests.hold.probed_servers import answering, raw_server
from tests.support.api import new_namespace_name
from tests.support.leases import SLOW
from tests.support.notes import note_of
from tests.support.plane import hostname_prefix
from tests.support.pods import GROUP_LABEL, Pod, owned_by
from tests.support.waiting import wait_until
from tests.support.workloads import RESOURCES, Workload

TWO = {"version": "2"}


def join(api, pod, namespace=None):
    name = f"{namespace}/{pod.name}" if namespace else pod.name
    place = {"lease-identity/pod": name, "lease-identity/pod-uid": pod.uid}
    api.create_lease(group="web", labels=TWO, annotations=SLOW | place)


@pytest.fixture
def check(where):
    def check(**keywords):
        try:
            asyncio.run(wait_for_members(**where | {"group": "web", "timeout": 0} | keywords))
        except (WaitTimeout, ApiError) as error:
            return str(error)
        return None

    return check


def test_it_waits_for_the_rollout_and_for_an_old_pod_that_has_no_label(api, start):
    workload = Workload(api, "web", 1)
    join(api, Pod(api, "new", **owned_by("ReplicaSet", "web-2")))
    old = Pod(api, "old", labels={}, **owned_by("ReplicaSet", "web-1"))
    gate = start("wait", "web", all=TWO, expected="auto")
    gate.wait_for_log("pod old has no Lease .*; Deployment/web has a change that its controller")

    workload.finish_rollout()
    gate.wait_for_log(r"pod old has no Lease [^;]*\n")
    assert gate.running
    old.force_deletion()

    assert gate.wait_exit() == 0


def test_the_rollout_that_adds_the_label_does_not_hide_the_old_pods(api, start):
    old = Pod(api, "old", labels={}, **owned_by("ReplicaSet", "web-1"))
    gate = start("wait", "web", all=TWO)
    gate.wait_for_log("the group has no members")

    Workload(api, "web", 1, labels={"app": "web", GROUP_LABEL: "web"}).finish_rollout()
    join(api, Pod(api, "new", **owned_by("ReplicaSet", "web-2")))

    gate.wait_for_log("waiting: pod old has no Lease [^;]*\n")
    old.force_deletion()
    assert gate.wait_exit() == 0


def test_a_namespace_that_cannot_be_read_blocks_only_while_a_member_names_it(api, start):
    account = api.create_account(["list"])
    api.grant(account, "apps", RESOURCES, "list")
    api.grant_pods(account, "list")
    join(api, Pod(api, "new"))
    api.create_lease("lost", group="web", age=100, annotations={"lease-identity/pod": "gone/a"})
    gate = start("wait", "web", all=TWO, kubeconfig=account.kubeconfig)
    gate.wait_for_log("is not granted in the namespace gone")
    api.delete_lease("lost")
    assert gate.wait_exit() == 0


def test_a_labelled_group_is_listed_by_its_label_after_the_first_check(api, start):
    join(api, Pod(api, "new"))
    Pod(api, "old")
    start("wait", "web", all=TWO)
    lists = wait_until(
        lambda: api.audit(verb="list", resource="pods"), satisfies=lambda found: len(found) > 2
    )
    assert ["labelSelector" in each.uri for each in lists[:3]] == [False, True, True]


def test_a_role_of_the_last_release_is_told_which_rules_it_lacks(api, cli, check):
    Workload(api, "web", 1).finish_rollout()
    account = api.create_account(["list"])
    reader = {"kubeconfig": account.kubeconfig}
    api.grant(account, "apps", RESOURCES[:3], "list")
    api.create_lease("vm", group="web", labels=TWO, annotations=SLOW)
    wait_until(lambda: check(expected="auto", **reader) is None)
    assert check(all=TWO, **reader) is None
    assert "is not granted" in check(all=TWO, expected="auto", **reader)

    join(api, Pod(api, "new"))
    result = cli("wait", "web", "--timeout=0", all=TWO, **reader)

    assert result.returncode == 3
    assert '{apiGroups: [""], resources: [pods], verbs: [list]}' in result.stderr
    assert "{apiGroups: [apps], resources: [replicasets], verbs: [list]}" in result.stderr
    assert check(all=TWO, leases_only=True, **reader) is None
    assert check(expected=2, **reader) is None


@pytest.mark.parametrize("writer", ["app:p", "far/app:far/p"])
def test_a_member_with_the_token_of_a_pod_does_not_let_a_blind_gate_open(api, check, writer):
    account = api.create_account(["list"])
    reader = {"kubeconfig": account.kubeconfig}
    if "/" in writer:
        api.grant(account, "apps", RESOURCES, "list")
        api.grant_pods(account, "list")
    api.create_lease(group="web", labels=TWO, annotations=SLOW | {"lease-identity/writer": writer})

    namespace = "far" if "/" in writer else api.namespace
    assert f"is not granted in the namespace {namespace};" in check(all=TWO, **reader)
    assert check(all=TWO, leases_only=True, **reader) is None


def test_pods_are_read_in_the_namespace_that_a_member_names(api, check):
    there = api.in_namespace(new_namespace_name())
    there.create_namespace()
    join(api, Pod(there, "new"), there.namespace)
    old = Pod(there, "old")
    assert f"pod {there.namespace}/old has no Lease" in check(all=TWO)
    old.force_deletion()
    assert check(all=TWO) is None


def test_the_pod_of_the_gate_is_found_by_the_hostname(api, cli, check):
    join(api, Pod(api, "new"))
    Pod(api, "job", **owned_by("Job", "migration"))
    assert "pod job has no Lease" in check(all=TWO)
    assert check(all=TWO, pod="job") is None
    assert cli("wait", "web", "--timeout=0", all=TWO, prefix=hostname_prefix("job")).returncode == 0


def test_a_group_at_zero_and_a_member_whose_pod_is_gone(api, check):
    Workload(api, "web", 0).finish_rollout()
    assert "the group has no members" in check(at_least=TWO)
    assert check(at_least=TWO, allow_empty=True) is None
    api.create_lease(group="web", age=100, annotations={"lease-identity/pod": "lost"})
    assert "is stale" in check(at_least=TWO, allow_empty=True)
    assert check(at_least=TWO, allow_empty=True, assume_gone_after="1m") is None


def test_a_sidecar_that_stops_before_its_server_does_not_say_that_it_has_ended(
    api, start, check, where, monkeypatch
):
    monkeypatch.setattr("lease_identity.hold.probe._LAST_LOOK_SECONDS", 2)  # For a busy machine.
    api.create_lease(group="web", labels=TWO, annotations=SLOW)
    with contextlib.ExitStack() as stack, raw_server(answering(200)) as port:
        flags = {"group": "web", "probe": f"http://localhost:{port}", "data": {"version": "1"}}
        late = stack.enter_context(Identity(stable_id="late", **flags, **where))
        early = start("hold", stable_id="early", **flags).wait_ready()
        assert early.terminate() == 0

    names = early.lease_name, late.name
    assert [note_of(api, name)["ended"] for name in names] == [False, True]
    assert [name in check(all=TWO) for name in names] == [True, False]


def test_a_role_that_comes_late_is_used_before_the_gate_opens(api, start):
    account = api.create_account(["list"])
    Pod(api, "old")
    api.create_lease("blocker", group="web", annotations=SLOW)
    api.create_lease(group="web", labels=TWO, annotations=SLOW)
    gate = start("wait", "web", all=TWO, kubeconfig=account.kubeconfig)
    gate.wait_for_log("blocker has no version")
    api.grant_pods(account, "list")

    api.delete_lease("blocker")

    gate.wait_for_log("pod old has no Lease")
