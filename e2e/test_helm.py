"""Two releases of the chart in one namespace: one by Helm 3, and one by Helm 4."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
import yaml

from e2e import node
from e2e.installing import ROOT
from e2e.kubectl import KubectlError, items, kubectl, names
from e2e.waiting import wait_for
from e2e.workload import OPERATOR, Workload
from lease_identity.runtime.version import VERSION
from tests.recipes.page import Recipe, runs
from tests.support.manifests import CHART, MANIFESTS, HelmError, helm, helm_program
from tests.support.releases import RELEASED, export_release

NAMESPACE = "e2e-helm"
CRDS = ROOT / "e2e/monitoring-crds.yaml"
KINDS = (
    "deployments,services,pdb,serviceaccounts,configmaps,networkpolicies,roles,rolebindings,"
    "clusterroles,clusterrolebindings,validatingadmissionpolicies,flowschemas,podmonitors,"
    "validatingadmissionpolicybindings,prioritylevelconfigurations,prometheusrules"
)
RECIPE = yaml.safe_load(Recipe("helm", ROOT, NAMESPACE).document("# values.yaml"))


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
        self.wait_until_live(replicas, "dev")

    def wait_until_live(self, replicas: int, tag: str) -> None:
        wait_for(self.operator.is_rolled_out, True)
        wait_for(lambda: self.operator.count("live", self.name), [replicas] * replicas)
        images = {pod["spec"]["containers"][0]["image"] for pod in self.operator.pods()}
        assert images == {f"lease-identity:{tag}"}

    def objects(self) -> list[dict]:
        return items(KINDS, "--all-namespaces", "--selector", self.label)

    def remains(self) -> set[str]:
        made = items("pods,jobs,replicasets", "-n", NAMESPACE, "--selector", self.label)
        return names(self.objects() + made + self.operator.leases(self.name))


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
def test_upgrade_from_the_latest_release_with_its_values_and_back(release, tmp_path) -> None:
    export_release(RELEASED, tmp_path)
    values = {"group": release.name, "replicaCount": 1, "image": {"tag": "released"}}
    release.helm("install", tmp_path / "manifests/chart", values=values)
    release.wait_until_live(1, "released")

    release.helm("upgrade", CHART, "--reuse-values", "--set=image.tag=dev")
    release.wait_until_live(1, "dev")
    wait_for(lambda: release.operator.metric("expected_members"), [1])

    release.helm("rollback")
    release.wait_until_live(1, "released")


@each_release
def test_upgrade_to_the_recipes_values_and_every_other_part(release: Release) -> None:
    on = {"enabled": True}
    others = {"flowSchema": on, "networkPolicy": on, "apiservers": on | {"replicaCount": 1}}
    others |= {"podAnnotations": {"sidecar.istio.io/inject": False}}
    others |= {"global": {"cattle": {"clusterId": "local"}, "systemDefaultRegistry": ""}}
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


def test_a_lease_outlives_its_pod_while_the_release_is_installed() -> None:
    """The uninstall below must then remove this stale Lease too."""
    operator = (release := RELEASES[0]).operator
    lease = operator.leases(release.name)[0]["metadata"]
    pod = next(each["name"] for each in lease["ownerReferences"] if each["kind"] == "Pod")
    (status,) = (each["status"] for each in operator.pods() if each["metadata"]["name"] == pod)
    node.kill_container(status["containerStatuses"][0], "SIGSTOP")  # So that it cannot release.
    operator.kubectl("delete", "pod", pod, "--force")

    kinds = "--output=jsonpath={.metadata.ownerReferences[*].kind}"
    wait_for(lambda: operator.kubectl("get", "lease", lease["name"], kinds), "ServiceAccount")


@each_release
def test_uninstall_leaves_nothing_and_takes_nothing_else(release: Release) -> None:
    (other,) = set(RELEASES) - {release}

    def theirs() -> set[str]:
        found = other.objects() + other.operator.leases(other.name)
        found += items("pods", "-n", NAMESPACE, "--selector", other.label)
        return {each["metadata"]["uid"] for each in found}

    before = theirs()
    assert {f"{release.operator.name}-test{end}" for end in ("", "-apiservers")} < release.remains()
    release.helm("uninstall")

    wait_for(release.remains, set())
    assert theirs() == before
    assert NAMESPACE in names(items("namespaces"))


@each_release
def test_uninstall_needs_no_image(release: Release) -> None:
    release.helm("install", CHART, "--set=replicaCount=1,image.tag=absent,image.pullPolicy=Never")
    with pytest.raises(HelmError):
        release.helm("test", "--timeout=2s")
    assert f"{release.operator.name}-test" in release.remains()

    release.helm("uninstall", "--timeout=1m")
    wait_for(release.remains, set())


@runs("helm", "# values.yaml", "helm install")
def test_the_recipe_installs_and_passes_its_test(tmp_path) -> None:
    image = f"registry.example.com/lease-identity:{VERSION}"
    built = "docker.io/library/lease-identity:dev"
    node.run("ctr", "--namespace=k8s.io", "images", "tag", "--force", built, image)
    (tmp_path / "manifests").symlink_to(MANIFESTS)
    ours = f"{NAMESPACE}-recipe"
    recipe = Recipe("helm", tmp_path, ours, namespace="kube-apiserver-lease")
    recipe.save("values.yaml")
    path = f"{helm_program(4).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        assert "the conditions hold: 3 live" in recipe.run("helm install", PATH=path)
    finally:
        helm(4, "uninstall", "lease-identity", "-n", ours, "--ignore-not-found")
        kubectl("delete", "namespace", ours, "--ignore-not-found", "--wait=false")
