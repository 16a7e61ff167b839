"""`--expected auto`: the count follows the workloads, and is absent while they are not known."""

from tests.faults.outages import frozen
from tests.support.api import READ_VERBS
from tests.support.pods import owned_by
from tests.support.waiting import wait_for_value
from tests.support.workloads import RESOURCES, Workload, workload_document


def expected(instance, group="web"):
    return instance.metric("expected_members", lease_group=group)


def test_it_is_the_sum_of_every_kind(api, start):
    deployment = Workload(api, "web", 2)
    flags = {"watch_group": ["web", "db"], "expected": "auto", "renew_interval": "1s"}
    instance = start(**flags).wait_ready()
    wait_for_value(lambda: expected(instance), 2)
    instance.wait_for_log("group db has no expected count: no Deployment")

    deployment.scale(20)
    Workload(api, "web", 3, "statefulsets")
    Workload(api, "db", 1, "statefulsets")
    wait_for_value(lambda: (expected(instance), expected(instance, "db")), (23, 1))
    assert instance.metric("expected_members_max", lease_group="web") == 23

    daemons = Workload(api, "web", None, "daemonsets")
    wait_for_value(lambda: expected(instance), None)  # Its controller has not counted the nodes.
    daemons.report(observedGeneration=1, desiredNumberScheduled=4)
    wait_for_value(lambda: expected(instance), 27)
    deployment.delete()
    wait_for_value(lambda: expected(instance), 7)


def test_it_follows_a_rollout_whose_pods_lack_the_label(api, start, cli):
    deployment, path = Workload(api, "web", 2), f"/apis/apps/v1/namespaces/{api.namespace}"
    body = workload_document("web", 3)
    body["metadata"] = {"name": "web-1", "labels": {"app": "web"}, **owned_by("Rollout", "web")}
    api.call("POST", f"{path}/replicasets", body)
    instance = start("observe", group="web", expected="auto").wait_ready()

    def absent_or(*right):
        count = expected(instance)
        assert count in (None, *right)
        return count

    for _ in range(2):  # The watch starts, ends, and starts again.
        deployment.scale(2)
        wait_for_value(lambda: absent_or(2, 3), 2)
        deployment.scale(0)
        wait_for_value(lambda: absent_or(2, 3), 3)
    assert cli("status", group="web", expected="auto").stdout.endswith("(expected 3)\n")
    gate = cli("wait", "--timeout=0", group="web", expected="auto")
    assert (gate.returncode, "0 live (expected 3)" in gate.stderr) == (1, True)

    api.call("DELETE", f"{path}/replicasets/web-1")
    wait_for_value(lambda: expected(instance), 0)


def test_a_workload_with_a_time_in_the_year_0_has_its_count(api, start):
    Workload(api, "odd", 1, creationTimestamp="0000-01-01T00:00:00Z")
    Workload(api, "web", 2)
    instance = start("observe", all_groups=True).wait_ready()
    wait_for_value(lambda: expected(instance), 2)
    assert instance.metric("view_current", lease_group="odd") == 1
    assert expected(instance, "odd") == 1


def test_it_is_absent_without_permission_and_comes_back(api, start):
    workload, account = Workload(api, "web", 2), api.create_account(READ_VERBS)
    api.grant(account, "apps", RESOURCES, *READ_VERBS)
    instance = start("observe", all_groups=True, kubeconfig=account.kubeconfig)
    instance.wait_ready()
    wait_for_value(lambda: expected(instance), 2)

    api.grant(account, "apps", RESOURCES[:2], *READ_VERBS)
    wait_for_value(lambda: expected(instance), None)
    instance.wait_for_log("on daemonsets is not granted")
    assert instance.metric("workloads_current") == 0
    wait_for_value(lambda: instance.metric("leases", state="live"), 0)

    workload.scale(5)
    api.grant(account, "apps", RESOURCES, *READ_VERBS)
    wait_for_value(lambda: expected(instance), 5)


def test_it_is_absent_while_the_apiserver_is_frozen_and_right_after_a_restart(api, start):
    workload = Workload(api, "web", 2)
    instance = start("observe", group="web", expected="auto").wait_ready()
    wait_for_value(lambda: expected(instance), 2)
    with frozen(api.plane.apiserver_pid):
        wait_for_value(lambda: expected(instance), None)
    api.plane.stop_apiserver()
    api.plane.start_apiserver()
    workload.scale(3)
    wait_for_value(lambda: expected(instance), 3)
