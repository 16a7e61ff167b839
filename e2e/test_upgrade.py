"""The steps in CHANGELOG.md: from the latest release to this one, back again, and on to Helm."""

from collections.abc import Iterator

import pytest

from e2e.counting import count_stays_at_least
from e2e.kubectl import items, kubectl, names
from e2e.waiting import wait_for
from e2e.workload import Workload
from tests.support.manifests import CHART, MANIFESTS, helm, write_overlay
from tests.support.releases import RELEASED, export_release

NAMESPACE = "e2e-upgrade"
operator = Workload(NAMESPACE)


def apply(folder, base, tag, components=()) -> str:
    images = [{"name": "lease-identity", "newTag": tag}]
    overlay = write_overlay(folder, components, base=base, namespace=NAMESPACE, images=images)
    kubectl("apply", "--kustomize", str(overlay), "--warnings-as-errors")
    wait_for(operator.is_rolled_out, True)
    return str(overlay)


def images() -> set[str]:
    return {pod["spec"]["containers"][0]["image"] for pod in operator.pods()}


@pytest.fixture(scope="module", autouse=True)
def latest_release(tmp_path_factory) -> Iterator[None]:
    export_release(RELEASED, source := tmp_path_factory.mktemp("source"))
    try:
        apply(tmp_path_factory.mktemp("overlay"), source / "manifests", "released")
        wait_for(lambda: operator.count("live"), [3] * 3)
        yield
    finally:
        kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def assert_three_new_members(old: set[str]) -> None:
    wait_for(lambda: operator.count("live"), [3] * 3)
    wait_for(lambda: operator.metric("expected_members"), [3] * 3)
    assert len(operator.leases()) == 3
    assert not old & names(operator.leases())
    assert set(operator.restarts().values()) == {0}


def test_the_live_count_never_drops_during_the_upgrade(tmp_path) -> None:
    assert images() == {"lease-identity:released"}
    old = names(operator.leases())
    with count_stays_at_least(3, operator):
        apply(tmp_path, MANIFESTS, "dev", ["evict-unready"])
    assert_three_new_members(old)
    wait_for(images, {"lease-identity:dev"})


def test_nor_during_a_rollback() -> None:
    old = names(operator.leases())
    with count_stays_at_least(3, operator):
        operator.kubectl("rollout", "undo", "deployment/lease-identity")
        wait_for(images, {"lease-identity:released"})
        wait_for(operator.is_rolled_out, True)
    assert_three_new_members(old)


def test_nor_during_the_move_from_kustomize_to_helm(tmp_path) -> None:
    overlay = apply(tmp_path, MANIFESTS, "dev", ["evict-unready", "network-policy"])
    old = names(operator.leases())
    not_helm = "app.kubernetes.io/name=lease-identity,app.kubernetes.io/managed-by!=Helm"
    with count_stays_at_least(3, operator):
        helm(4, "install", "leases", CHART, "-n", NAMESPACE, "--set=image.tag=dev", "--wait")
        operator.kubectl("delete", "deployments", "--cascade=foreground", "-l", not_helm)
        stored = tmp_path / "stored.yaml"
        stored.write_text(kubectl("get", "-k", overlay, "--ignore-not-found", "-o", "yaml"))
        kubectl("delete", "-f", str(stored), "-l", "!kubernetes.io/metadata.name")
    assert_three_new_members(old)
    kinds = "deployments,networkpolicies,pdb,services,rolebindings,roles,serviceaccounts"
    assert items(kinds, "-n", NAMESPACE, "-l", not_helm) == []
    assert kubectl("get", "namespace", NAMESPACE, "-o=jsonpath={.status.phase}") == "Active"
