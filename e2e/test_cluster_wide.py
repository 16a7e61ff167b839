"""One install, and two namespaces. The interval is the default."""

import os
from collections.abc import Iterator

import pytest

from e2e import node
from e2e.installing import installed
from e2e.kubectl import KubectlError, items, kubectl
from e2e.waiting import wait_for
from e2e.workload import Workload
from tests.support.command import run_cli

operator = Workload("e2e-cluster-wide")
shop, mail = (Workload(f"e2e-{name}", "web", "lease-identity/group") for name in ("shop", "mail"))


@pytest.fixture(scope="module", autouse=True)
def installation() -> Iterator[None]:
    with installed("e2e/overlays/cluster-wide", operator, shop, mail):
        yield


def await_counts(team: Workload, count: int | None) -> None:
    def counts() -> list[float | None]:
        where = {"lease_namespace": team.namespace}
        live = operator.metric("leases", state="live", **where)
        return live + operator.metric("expected_members", **where)

    wait_for(counts, [count] * 6)


def test_scaling_moves_the_expected_count_with_no_restart() -> None:
    await_counts(shop, 1)
    before = operator.restarts()
    shop.scale(3)
    await_counts(shop, 3)
    await_counts(mail, 1)
    assert operator.restarts() == before == dict.fromkeys(before, 0)

    table = run_cli("status", "-A", kubeconfig=os.environ["KUBECONFIG"]).stdout
    rows = [" ".join(line.split()) for line in table.splitlines()]
    assert {"e2e-shop web 3 0 3 1 ok", "e2e-mail web 1 0 1 1 ok"} < set(rows)


def test_a_killed_member_makes_one_event_on_its_pod() -> None:
    await_counts(mail, 1)
    (pod,) = mail.pods()
    node.kill_container(pod["status"]["containerStatuses"][0])

    # All three have tried when two of them have found that the Event exists.
    wait_for(
        lambda: sum(filter(None, operator.metric("events_total", result="duplicate"))) >= 2, True
    )
    described = mail.kubectl("describe", "pod", pod["metadata"]["name"])
    (line,) = (line for line in described.splitlines() if "MemberDown" in line)
    assert line.split()[0] == "Warning"
    assert line.endswith("is down: Error (exit code 137)")


def test_the_policy_keeps_the_account_away_from_the_nodes_lease(node_name: str) -> None:
    account = f"--as=system:serviceaccount:{operator.namespace}:lease-identity"
    with pytest.raises(KubectlError, match="ValidatingAdmissionPolicy 'lease-identity'"):
        kubectl("-n", "kube-node-lease", "delete", "lease", node_name, "--dry-run=server", account)


def test_a_group_goes_with_its_workload() -> None:
    shop.kubectl("delete", "deployment", shop.name)
    wait_for(lambda: operator.metric("view_current", lease_namespace=shop.namespace), [None] * 3)
    assert items("leases", "-n", shop.namespace) == []
