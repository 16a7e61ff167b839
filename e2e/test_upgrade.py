"""The steps in CHANGELOG.md: from the latest release to this one, back again, and on to Helm.

    make e2e ARGS="-k TestHelmWithTeams --renew-interval=10 --timeout=600"

prints the figures for the default interval.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import pytest
import yaml

from e2e.counting import Group, Sample, count_stays_at_least, counts_never_drop, sample
from e2e.key_owners import Owners, overlap, spans_by_key, two_owners
from e2e.kubectl import items, kubectl, names
from e2e.teams import Team, server_of, sidecar_of
from e2e.waiting import wait_for
from e2e.workload import Workload
from tests.support.manifests import CHART, MANIFESTS, helm, write_overlay
from tests.support.owners import KEYS
from tests.support.releases import RELEASED, export_release

OLD, NEW = "lease-identity:released", "lease-identity:dev"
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


@pytest.fixture(scope="module")
def old_manifests(tmp_path_factory) -> Path:
    export_release(RELEASED, source := tmp_path_factory.mktemp("source"))
    return source / "manifests"


@pytest.fixture(scope="class")
def kustomize_install(old_manifests, tmp_path_factory) -> Iterator[None]:
    try:
        apply(tmp_path_factory.mktemp("overlay"), old_manifests, "released")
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


@pytest.mark.usefixtures("kustomize_install")
class TestKustomize:
    def test_the_live_count_never_drops_during_the_upgrade(self, tmp_path) -> None:
        assert images() == {"lease-identity:released"}
        old = names(operator.leases())
        with count_stays_at_least(3, operator):
            apply(tmp_path, MANIFESTS, "dev", ["evict-unready"])
        assert_three_new_members(old)
        wait_for(images, {"lease-identity:dev"})

    def test_nor_during_a_rollback(self) -> None:
        old = names(operator.leases())
        with count_stays_at_least(3, operator):
            operator.kubectl("rollout", "undo", "deployment/lease-identity")
            wait_for(images, {"lease-identity:released"})
            wait_for(operator.is_rolled_out, True)
        assert_three_new_members(old)

    def test_nor_during_the_move_from_kustomize_to_helm(self, tmp_path) -> None:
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


collectors = Workload("e2e-upgrade-helm")
team = Team.named("e2e-upgrade-shop", "checkout")
owners = Owners.named(team.namespace, "pollers")
GROUPS = {
    collectors: Group(collectors.namespace, "collectors", 2),
    team: Group(team.namespace, team.name, 2),
    owners: Group(owners.namespace, owners.name, 3),
}


def release(command: str, *arguments: object, values: dict | None = None) -> None:
    helm(4, command, collectors.name, *arguments, "-n", collectors.namespace, values=values)


def install_team(example: Path, interval: int) -> None:
    """The sidecar example of the latest release, with its own Role."""
    workload = yaml.safe_load((example / "server.yaml").read_text())
    workload["spec"]["replicas"] = GROUPS[team].size
    sidecar_of(workload)["image"] = server_of(workload)["image"] = OLD
    sidecar_of(workload)["args"].append(f"--renew-interval={interval}s")
    team.kubectl("create", "configmap", "checkout", f"--from-file={example / 'server.py'}")
    team.apply(*yaml.safe_load_all((example / "server-rbac.yaml").read_text()), workload)


def wait_until_on(image: str, *workloads: Workload) -> None:
    for workload in workloads:
        wait_for(workload.is_rolled_out, True, timeout=240)
        for pod in workload.pods():
            holder = pod["spec"].get("initContainers", pod["spec"]["containers"])[0]
            assert holder["image"] == image
        assert set(workload.restarts().values()) == {0}


def wait_until_settled() -> None:
    sizes = [group.size for group in GROUPS.values()] * GROUPS[collectors].size
    wait_for(lambda: [each.live for each in sample(collectors, *GROUPS.values())], sizes)
    wait_for(owners.share_all_keys, True)


def check_samples(samples: list[Sample]) -> str:
    figures = []
    for group in GROUPS.values():
        own = [each for each in samples if each.group == group]
        counts = [each.live for each in own]
        assert {each.image for each in own} == {OLD, NEW}
        assert len(counts) >= 20
        assert max(counts) > group.size, f"the samples of {group} missed the rollout"
        figures.append(f"{group.name}: {len(counts)} samples, lowest {min(counts):.0f}")
    return "; ".join(figures)


def check_keys(before: set[str], since: float) -> str:
    """For a rollout from the pods `before` to the present ones."""
    assert two_owners() == []

    keys, after = spans_by_key(), names(owners.pods())
    assert keys.keys() == KEYS
    old, new = (
        {span for spans in keys.values() for span in spans if span.pod in pods}
        for pods in (before, after)
    )
    assert {span.pod for span in old | new} == before | after
    assert any(overlap(*pair) for pair in product(old, new)), "the releases never shared the keys"
    gaps = []
    for key, spans in keys.items():
        assert old & set(spans), f"no old pod owned key {key}"
        assert spans[-1] in new
        gaps += [b.start - a.end for a, b in pairwise(spans) if b.start > since]
    return f"{len(gaps)} gaps, longest time without an owner {max(gaps):.1f} s"


def latest_record() -> float:
    return max(spans[-1].end for spans in spans_by_key().values())


@pytest.fixture(scope="class")
def helm_install(old_manifests: Path, pytestconfig: pytest.Config) -> Iterator[dict]:
    """Everything runs the latest release. Gives the values of the install."""
    interval = pytestconfig.getoption("--renew-interval")
    values = {
        "image": {"tag": "released"},
        "group": GROUPS[collectors].name,
        "replicaCount": GROUPS[collectors].size,
        "clusterWide": {"enabled": True},
        "extraArgs": [f"--renew-interval={interval}s"],
    }
    kubectl("create", "namespace", team.namespace)
    try:
        release("install", old_manifests / "chart", "--create-namespace", values=values)
        install_team(old_manifests / "examples/sidecar", interval)
        owners.install(OLD, GROUPS[owners].size, interval)
        wait_until_on(OLD, *GROUPS)
        wait_until_settled()
        yield values
    finally:
        kubectl("delete", "namespace", team.namespace, "--wait=false")
        release("uninstall", "--ignore-not-found")
        kubectl("delete", "namespace", collectors.namespace, "--wait=false", "--ignore-not-found")


@pytest.mark.usefixtures("helm_install")
class TestHelmWithTeams:
    """A cluster-wide install, a team with sidecars, and three pods that own keys."""

    def test_an_upgrade_drops_no_count_and_gives_no_key_two_owners(self, helm_install, capsys):
        before, since = names(owners.pods()), latest_record()

        with counts_never_drop(collectors, *GROUPS.values()) as samples:
            release("upgrade", CHART, "--set=image.tag=dev", "--wait", values=helm_install)
            wait_until_on(NEW, collectors)
            wait_until_on(OLD, team, owners)
            # Without this step, an old pod can stop before the new one has its Lease.
            team.kubectl("patch", "deployment", team.name, '-p={"spec": {"minReadySeconds": 10}}')
            team.kubectl("set", "image", f"deployment/{team.name}", f"identity={NEW}")
            owners.kubectl("set", "image", f"deployment/{owners.name}", f"owner={NEW}")
            wait_until_on(NEW, team, owners)
            wait_until_settled()

        with capsys.disabled():
            print("", check_samples(samples), check_keys(before, since), sep="\n")
        assert "pollers.owners" in names(items("leases", "-n", owners.namespace))

    def test_nor_does_a_rollback(self, capsys):
        """The collectors go first again, so the old ones count the new members."""
        before, since = names(owners.pods()), latest_record()

        with counts_never_drop(collectors, *GROUPS.values()) as samples:
            release("rollback", "--wait")
            wait_until_on(OLD, collectors)
            wait_until_on(NEW, team, owners)
            team.kubectl("rollout", "undo", f"deployment/{team.name}", f"deployment/{owners.name}")
            wait_until_on(OLD, team, owners)
            wait_until_settled()

        with capsys.disabled():
            print("", check_samples(samples), check_keys(before, since), sep="\n")

    def test_the_samples_show_a_count_that_drops(self):
        group = GROUPS[team]

        def lose_a_member() -> None:
            with counts_never_drop(collectors, group):
                team.scale(1)
                wait_for(lambda: {each.live for each in sample(collectors, group)}, {1})

        with pytest.raises(AssertionError, match="a count dropped"):
            lose_a_member()

    def test_the_records_show_a_second_owner(self, pytestconfig):
        owners.start_outsider(pytestconfig.getoption("--renew-interval"))
        wait_for(lambda: {key for key, *_ in two_owners()}, KEYS)
