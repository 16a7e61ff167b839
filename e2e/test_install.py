"""`kubectl apply -k manifests/`, with no overlay."""

from collections.abc import Iterator

import pytest

from e2e import permissions
from e2e.installing import ROOT, installed
from e2e.kubectl import KubectlError, items, kubectl, names
from e2e.waiting import wait_for
from e2e.workload import Workload

NAMESPACE = "kube-apiserver-lease"
operator = Workload(NAMESPACE)


@pytest.fixture(scope="module", autouse=True)
def installation() -> Iterator[None]:
    with installed("manifests", operator):
        yield


def test_each_of_three_pods_holds_a_lease_that_names_it_and_its_node(node_name: str) -> None:
    assert operator.readiness() == [True] * 3
    table = kubectl("get", "leases", "-n", NAMESPACE, "-L", "kubernetes.io/hostname")
    assert [row.split()[-1] for row in table.splitlines()] == ["HOSTNAME", *[node_name] * 3]
    holders = {lease["metadata"]["labels"]["pod"] for lease in operator.leases()}
    assert holders == names(operator.pods())


def test_every_pod_counts_three_and_expects_three() -> None:
    wait_for(lambda: operator.count("live"), [3] * 3)
    wait_for(lambda: operator.metric("expected_members"), [3] * 3)


def test_the_service_and_the_disruption_budget_find_the_pods() -> None:
    def endpoints() -> set[tuple[str, int]]:
        return {
            (endpoint["targetRef"]["name"], port["port"])
            for part in items("endpointslices", "-n", NAMESPACE)
            for endpoint in part["endpoints"] or []
            for port in part["ports"]
        }

    wait_for(endpoints, {(name, 8080) for name in names(operator.pods())})
    allowed = "--output=jsonpath={.status.disruptionsAllowed} of {.status.expectedPods}"
    wait_for(lambda: operator.kubectl("get", "pdb", "lease-identity", allowed), "1 of 3")


def test_the_program_is_pid_1_with_no_privilege() -> None:
    def read(path: str) -> str:
        return operator.kubectl("exec", "deployment/lease-identity", "--", "cat", path)

    assert read("/proc/1/cmdline").endswith("/lease-identity\0run\0")
    status = dict(line.split(":", 1) for line in read("/proc/1/status").splitlines())
    assert set(status["Uid"].split() + status["Gid"].split()) == {"10001"}
    assert int(status["CapBnd"], 16) == 0
    mounts = [line.split() for line in read("/proc/1/mounts").splitlines()]
    assert [mount[3].split(",")[0] for mount in mounts if mount[1] == "/"] == ["ro"]


def test_the_namespace_refuses_a_pod_that_is_not_restricted() -> None:
    with pytest.raises(KubectlError, match='violates PodSecurity "restricted'):
        operator.kubectl("run", "plain", "--image=lease-identity:dev", "--dry-run=server")


def test_the_account_has_only_leases_pods_and_workloads_in_its_namespace() -> None:
    needed = permissions.on_leases("get", "list", "watch", "create", "update", "delete")
    needed |= {("", "pods", "list"), ("", "pods", "watch")}
    kinds = ("deployments", "statefulsets", "daemonsets", "replicasets")
    needed |= {("apps", kind, verb) for kind in kinds for verb in ("list", "watch")}
    assert permissions.granted(NAMESPACE, "lease-identity", within=NAMESPACE) == needed
    assert permissions.granted(NAMESPACE, "lease-identity", within="kube-system") == set()
    account = f"--as=system:serviceaccount:{NAMESPACE}:lease-identity"
    with pytest.raises(KubectlError, match="Forbidden"):
        kubectl("get", "leases", "-n", "kube-system", account)


# This test must be last in the file, because it removes what the other tests use.
def test_deleting_the_manifests_completes() -> None:
    assert len(operator.leases()) == 3
    kubectl("delete", "-k", str(ROOT / "manifests"), "--timeout=120s")
    assert NAMESPACE not in names(items("namespaces"))
    assert operator.leases() == []
