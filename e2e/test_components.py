"""The optional components, in an overlay with another namespace, group and size."""

from collections.abc import Iterator

import pytest

from e2e import permissions
from e2e.installing import installed
from e2e.kubectl import items, kubectl
from e2e.metrics import total
from e2e.waiting import wait_for
from e2e.workload import Workload

NAMESPACE = "e2e-components"
operator = Workload(NAMESPACE)
observer = Workload(
    NAMESPACE, "lease-identity-apiservers", "app.kubernetes.io/component=apiservers"
)


@pytest.fixture(scope="module", autouse=True)
def installation() -> Iterator[None]:
    with installed("e2e/overlays/components", operator, observer):
        yield


def test_the_namespace_the_group_and_the_expected_count_follow_the_overlay() -> None:
    labels = {"lease_namespace": NAMESPACE, "lease_group": "gateway"}
    wait_for(lambda: operator.metric("leases", state="live", **labels), [2, 2])
    wait_for(lambda: operator.metric("expected_members", **labels), [2, 2])


def test_the_observer_counts_the_real_apiserver() -> None:
    labels = {"lease_namespace": "kube-system", "lease_group": "kube-apiserver"}
    wait_for(lambda: observer.metric("leases", state="live", **labels), [1])
    assert observer.metric("expected_members") == [None]


def test_the_observer_can_only_read_leases_and_only_in_kube_system() -> None:
    in_kube_system = permissions.granted(NAMESPACE, observer.name, within="kube-system")
    assert in_kube_system == permissions.on_leases("list", "watch")
    assert permissions.granted(NAMESPACE, observer.name, within=NAMESPACE) == set()


def test_the_flow_schema_takes_every_heartbeat() -> None:
    def dispatched() -> float:
        name = "lease-identity-heartbeats"
        series = "apiserver_flowcontrol_dispatched_requests_total"
        text = kubectl("get", "--raw=/metrics")
        return total(text, series, flow_schema=name, priority_level=name) or 0

    def renewals() -> float:
        return sum(count or 0 for count in operator.metric("renewals_total", result="success"))

    dispatched_before, renewals_before = dispatched(), renewals()
    wait_for(lambda: renewals() >= renewals_before + 8, True)
    renewed = renewals() - renewals_before
    # Each pod may have had a request in flight at the first reading.
    assert dispatched() - dispatched_before >= renewed - 2


def test_the_network_policy_selects_every_pod() -> None:
    (policy,) = items("networkpolicies", "-n", NAMESPACE)
    selector = policy["spec"]["podSelector"]["matchLabels"]
    pods = items("pods", "-n", NAMESPACE)
    assert [selector.items() <= pod["metadata"]["labels"].items() for pod in pods] == [True] * 3
