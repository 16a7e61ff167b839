"""Two releases of the chart in one namespace: one by Helm 3, and one by Helm 4."""

from collections.abc import Iterator
from dataclasses import dataclass

import pytest
import yaml

from e2e.installing import ROOT
from e2e.kubectl import KubectlError, items, kubectl, names
from e2e.waiting import wait_for
from e2e.workload import OPERATOR, Workload
from tests.monitoring.sources import code_blocks
from tests.support.manifests import CHART, helm

NAMESPACE = "e2e-helm"
CRDS = ROOT / "e2e/monitoring-crds.yaml"
KINDS = (
    "deployments,services,pdb,serviceaccounts,configmaps,networkpolicies,roles,rolebindings,"
    "clusterroles,clusterrolebindings,validatingadmissionpolicies,flowschemas,podmonitors,"
    "validatingadmissionpolicybindings,prioritylevelconfigurations,prometheusrules"
)
RECIPE = yaml.safe_load(code_blocks(ROOT / "docs/recipes/helm.md", "yaml")[0])


@dataclass(frozen=True)
class Release:
    major: int

    @property
    def name(self) -> str:
        return f"helm{self.major}"

    @property
    def label(self) -> str:
        return f"app.kubernetes.io/instance={self.name}"

    @property
    def operator(self) -> Workload:
        return Workload(NAMESPACE, f"{self.name}-lease-identity", f"{self.label},{OPERATOR}")

    def helm(self, command: str, *arguments: object, values=None) -> str:
        return helm(self.major, command, self.name, "-n", NAMESPACE, *arguments, values=values)

    def deploy(self, command: str, replicas: int, values: dict) -> None:
        ours = {"group": self.name, "replicaCount": replicas}
        ours["image"] = {"repository": "lease-identity", "tag": "dev"}
        self.helm(command, CHART, "--wait", "--timeout=2m", values=values | ours)
        wait_for(self.operator.is_rolled_out, True)
        wait_for(lambda: self.operator.count("live", self.name), [replicas] * replicas)

    def objects(self) -> list[dict]:
        return items(KINDS, "--all-namespaces", "--selector", self.label)


RELEASES = [Release(3), Release(4)]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture(scope="module", autouse=True)
def namespace() -> Iterator[None]:
    kubectl("create", "namespace", NAMESPACE)
    kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    kubectl("apply", f"--filename={CRDS}")
    yield
    kubectl("delete", f"--filename={CRDS}")
    kubectl("delete", "namespace", NAMESPACE, "--wait=false")


@each_release
def test_install(release: Release) -> None:
    release.deploy("install", 1, {})
    wait_for(lambda: release.operator.metric("expected_members"), [1])


@each_release
def test_upgrade_to_the_recipes_values_and_every_other_part(release: Release) -> None:
    on = {"enabled": True}
    others = {"flowSchema": on, "networkPolicy": on, "apiservers": on | {"replicaCount": 1}}
    release.deploy("upgrade", 2, RECIPE | others)

    assert len({each["kind"] for each in release.objects()}) == len(KINDS.split(","))
    # The recipe's mode is cluster-wide, so each release also counts the other one.
    wait_for(lambda: [bool(n) for n in release.operator.count("live", "helm3")], [True] * 2)
    allowed = "--output=jsonpath={.status.disruptionsAllowed} of {.status.expectedPods}"
    wait_for(
        lambda: release.operator.kubectl("get", "pdb", release.operator.name, allowed), "1 of 2"
    )


@each_release
def test_helm_test(release: Release) -> None:
    report = release.helm("test", "--logs")
    assert "the conditions hold: 2 live" in report
    assert "the conditions hold: 1 live" in report  # The real apiserver.


@each_release
def test_each_account_is_confined_by_its_own_policy(release: Release, node_name: str) -> None:
    account = f"--as=system:serviceaccount:{NAMESPACE}:{release.operator.name}"
    with pytest.raises(KubectlError, match=f"Policy '{release.operator.name}.{NAMESPACE}'"):
        kubectl("-n", "kube-node-lease", "delete", "lease", node_name, "--dry-run=server", account)


@each_release
def test_uninstall_removes_only_that_release(release: Release) -> None:
    (other,) = set(RELEASES) - {release}
    theirs = names(other.objects())

    release.operator.scale(0)
    wait_for(release.operator.pods, [])
    release.helm("uninstall", "--wait")

    assert release.objects() == []
    assert release.operator.leases(release.name) == []
    assert names(other.objects()) == theirs
    assert NAMESPACE in names(items("namespaces"))
