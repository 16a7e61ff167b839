"""The expected count and the missing pods, with the real controllers and no kubelet."""

import json
import time

import pytest

from tests.support.conda_forge import find_program
from tests.support.plane import audited_plane
from tests.support.pods import GROUP_LABEL, container_status, owned_by, running, whole_second
from tests.support.waiting import wait_for_value, wait_until
from tests.support.workloads import Workload, workload_document

LABELS = {"labels": {"app": "web", GROUP_LABEL: "web"}}
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,serviceaccount,resourcequota,nodelifecycle"
)


@pytest.fixture
def control_plane():
    with audited_plane() as plane:
        yield plane


@pytest.fixture(autouse=True)
def controllers(launcher, control_plane):
    flags = {
        "kubeconfig": control_plane.kubeconfig,
        "controllers": CONTROLLERS,
        "leader-elect": "false",
        "secure-port": 0,
        "node-monitor-period": "1s",
        "node-monitor-grace-period": "8s",
    }
    program = find_program("node", "kube-controller-manager")
    launcher.spawn([program, *(f"--{name}={value}" for name, value in flags.items())], {})


def status(cli):
    document = json.loads(cli("status", group="web", expected="auto", output="json").stdout)
    missing = [(each["reason"], each["node"] or each["pod"]) for each in document["missing"]]
    return document["expected"], sorted(missing)


def report_ready(api, node):
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": whole_second(time.time())}
    api.call("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"conditions": [ready]}})


def test_a_lost_node_still_wants_its_daemon_and_the_pod_is_named(api, cli):
    nodes, path = ["a", "b", "c"], f"/api/v1/namespaces/{api.namespace}/pods"
    for node in nodes:
        api.call("POST", "/api/v1/nodes", {"metadata": {"name": node}})
    daemons = Workload(api, "web", None, "daemonsets", **LABELS)

    def with_nodes(alive, read):
        for node in alive:
            report_ready(api, node)
        return read()

    pods = wait_until(
        lambda: with_nodes(nodes, lambda: api.call("GET", path)["items"]),
        60,
        satisfies=lambda pods: len(pods) == 3,
    )
    for pod in pods:  # As the scheduler, the kubelet and the member would.
        name, affinity = pod["metadata"]["name"], pod["spec"]["affinity"]["nodeAffinity"]
        (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        (node,) = term["matchFields"][0]["values"]
        api.call(
            "POST", f"{path}/{name}/binding", {"metadata": {"name": name}, "target": {"name": node}}
        )
        ready = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [container_status("app", running(time.time()), ready=True)],
        }
        api.call("PATCH", f"{path}/{name}/status", {"status": ready})
        if node != "c":
            api.create_lease(
                group="web",
                annotations={"lease-identity/pod": name, "lease-identity/renew-interval": "10m"},
            )

    def desired():
        # The taint of a lost node does not wake the DaemonSet controller. Any update does.
        changed = {"metadata": {"annotations": {"at": str(time.time())}}}
        return api.call("PATCH", daemons.path, changed)["status"]["desiredNumberScheduled"]

    named = 3, [("NodeLost", "c")]
    wait_for_value(lambda: with_nodes("ab", lambda: status(cli)), named, 60)
    wait_for_value(lambda: with_nodes("ab", desired), 2)
    wait_for_value(lambda: with_nodes("ab", lambda: status(cli)), named)


def test_pods_that_a_rollout_runs_are_expected_and_a_quota_names_the_workloads(api, cli):
    deployment = Workload(api, "web", 0, **LABELS)
    body = workload_document("web", 2, labels={"app": "web", "hash": "1", GROUP_LABEL: "web"})
    body["metadata"] |= {"name": "web-1", **owned_by("Rollout", "web")}
    body["spec"]["selector"]["matchLabels"]["hash"] = "1"
    api.call("POST", f"/apis/apps/v1/namespaces/{api.namespace}/replicasets", body)
    wait_until(lambda: status(cli), 60, satisfies=lambda found: found[0] == len(found[1]) == 2)

    quotas = f"/api/v1/namespaces/{api.namespace}/resourcequotas"
    api.call("POST", quotas, {"metadata": {"name": "pods"}, "spec": {"hard": {"pods": "2"}}})
    # Admission has its own cache of quotas.
    trial = f"/api/v1/namespaces/{api.namespace}/pods?dryRun=All"
    pod = body["spec"]["template"] | {"metadata": {"name": "trial"}}
    wait_until(lambda: "exceeded quota" in str(api.request("POST", trial, pod)))
    deployment.scale(1)
    Workload(api, "web", 1, "statefulsets", **LABELS)
    blocked = [("FailedCreate", "Deployment/web"), ("FailedCreate", "StatefulSet/web")]
    wait_until(
        lambda: status(cli), satisfies=lambda found: (found[0], found[1][:2]) == (4, blocked)
    )
    assert "exceeded quota" in cli("status", group="web").stdout
