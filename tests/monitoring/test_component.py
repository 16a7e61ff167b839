"""What kustomize builds from manifests/components/monitoring."""

import pytest
import yaml
from cloudcoil.models.prometheus_operator import v1

from tests.monitoring import sources
from tests.monitoring.prometheus import PodPort, in_cluster_config, running
from tests.monitoring.schemas import check_schema
from tests.support.manifests import build_overlay
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value

MONITORING = "../manifests/components/monitoring"
EXAMPLE = "../manifests/examples/sidecar"
SIDECARS = "lease-identity-sidecars"


@pytest.fixture
def build(tmp_path):
    """Builds an overlay that lies next to manifests/. The result is by kind, and then by name."""
    (tmp_path / "manifests").symlink_to(sources.ROOT / "manifests")
    (folder := tmp_path / "overlay").mkdir()

    def build(**overlay) -> dict[str, dict[str, dict]]:
        overlay = {"resources": ["../manifests"], "components": [MONITORING]} | overlay
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
        by_kind = {}
        for resource in build_overlay(folder):
            by_kind.setdefault(resource["kind"], {})[resource["metadata"]["name"]] = resource
        return by_kind

    return build


def test_the_podmonitor_finds_every_shipped_pod(build):
    built = build(components=["../manifests/components/apiservers", MONITORING])

    monitor, [rule] = built["PodMonitor"]["lease-identity"], built["PrometheusRule"].values()
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    assert rule["metadata"]["namespace"] == monitor["metadata"]["namespace"]
    assert len(built["Deployment"]) == 2
    for deployment in built["Deployment"].values():
        pod = deployment["spec"]["template"]
        labels = pod["metadata"]["labels"]
        assert deployment["metadata"]["namespace"] == monitor["metadata"]["namespace"]
        assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
        assert labels[monitor["spec"]["jobLabel"]] == "lease-identity"
        assert endpoint["port"] in port_names(pod)


def test_the_second_podmonitor_finds_only_the_sidecar_of_the_example(build):
    built = build(resources=[EXAMPLE], namespace="shop")

    monitor = built["PodMonitor"][SIDECARS]["spec"]
    [selector] = monitor["selector"]["matchExpressions"]
    [endpoint] = monitor["podMetricsEndpoints"]
    found = [
        name
        for name, deployment in built["Deployment"].items()
        if selector["key"] in deployment["spec"]["template"]["metadata"]["labels"]
        and endpoint["port"] in port_names(deployment["spec"]["template"])
    ]
    assert (selector["operator"], found) == ("Exists", ["checkout"])
    [relabeling] = endpoint["relabelings"]
    assert relabeling == {"action": "replace", "targetLabel": "job", "replacement": SIDECARS}


def test_the_plain_configuration_finds_the_same_pods(build, tmp_path):
    ports = [
        PodPort("shop", name, pod["metadata"]["labels"], port, f"127.0.0.1:{free_port()}")
        for name, deployment in build(resources=[EXAMPLE], namespace="shop")["Deployment"].items()
        for pod in [deployment["spec"]["template"]]
        for port in [*port_names(pod), "http"]
    ]
    (tmp_path / "rules.yaml").symlink_to(sources.RULES)

    with running(yaml.safe_dump(in_cluster_config(ports)), tmp_path) as prometheus:

        def targets() -> list[tuple[str, ...]]:
            labels = [each["labels"] for each in prometheus.get("targets")["activeTargets"]]
            return sorted((each["job"], each["namespace"], each["pod"]) for each in labels)

        expected = [("lease-identity", "shop", "lease-identity"), (SIDECARS, "shop", "checkout")]
        wait_for_value(targets, expected)


@pytest.mark.parametrize("extra", [{}, {"namePrefix": "a-"}], ids=["as documented", "renamed"])
def test_the_documented_overlay_gives_the_same_rules_as_the_sed(build, extra, tmp_path_factory):
    [overlay] = sources.documented(sources.RUNBOOKS, "transformers")
    built = build(**overlay, **extra)

    [rule] = built["PrometheusRule"].values()
    expected = sources.run_documented_sed(tmp_path_factory.mktemp("sed"))
    assert rule["spec"] == yaml.safe_load(expected.read_text()), "check the indexes in adapt-alerts"
    check_schema(v1.PrometheusRule, rule)
    labelled = [
        kind
        for kind, resources in built.items()
        for each in resources.values()
        if each["metadata"].get("labels", {}).get("release") == "kube-prometheus-stack"
    ]
    assert sorted(labelled) == ["PodMonitor", "PodMonitor", "PrometheusRule"]


def test_adapt_alerts_needs_no_setting(build):
    [rule] = build(transformers=[f"{MONITORING}/adapt-alerts"])["PrometheusRule"].values()
    assert rule["spec"] == sources.rule_file()


@pytest.mark.parametrize(
    ("order", "selector"),
    [(slice(1), None), (slice(None), {"any": True}), (slice(None, None, -1), None)],
    ids=["without cluster-wide", "in the documented order", "in the wrong order"],
)
def test_the_namespaces_of_the_sidecars(build, order, selector):
    [overlay] = sources.documented(sources.METRICS_DOC, "components")

    monitors = build(components=overlay["components"][order])["PodMonitor"]

    assert monitors[SIDECARS]["spec"].get("namespaceSelector") == selector
    assert "namespaceSelector" not in monitors["lease-identity"]["spec"]
    for monitor in monitors.values():
        check_schema(v1.PodMonitor, monitor)


def port_names(pod: dict) -> list[str]:
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    return [port["name"] for each in containers for port in each.get("ports", [])]
