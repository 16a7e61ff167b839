"""The chart and kustomize give the same objects, and both have none of the known faults."""

import json

import pytest
from cloudcoil.models.prometheus_operator import v1 as prometheus_operator

from tests.monitoring import sources
from tests.monitoring.schemas import check_schema
from tests.packaging.chart_values import COMPONENTS, EVERYTHING, OTHER_COMPONENTS, values_for
from tests.support.manifests import HELM_MAJORS, MANIFESTS, kustomize, only, template

HELM_LABELS = {
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/version",
    "helm.sh/chart",
}


def comparable(value):
    """Without what keeps two releases apart: Helm's labels, and the namespace in a name."""
    match value:
        case {"name": "our-account"}:  # kustomize cannot write the account's exact name.
            return "our-account"
        case dict():
            return {key: comparable(each) for key, each in value.items() if key not in HELM_LABELS}
        case list():
            return [comparable(each) for each in value]
        case str():
            return value.removesuffix(".kube-apiserver-lease")
    return value


def by_name(objects):
    return {(each["kind"], each["metadata"]["name"]): each for each in comparable(objects)}


def test_every_component_has_a_value():
    shipped = {path.name for path in (MANIFESTS / "components").iterdir()}
    # The chart decides on evict-unready by the version.
    assert shipped == {*COMPONENTS, *OTHER_COMPONENTS, "evict-unready"}


@pytest.mark.parametrize(
    "components", [[], *([name] for name in COMPONENTS), [*COMPONENTS]], ids=str
)
def test_the_values_give_what_the_components_give(components, tmp_path):
    if "cluster-wide" in components:  # It includes Events. In the chart, it also brings the role.
        components = [name for name in components if name not in ("events", "holder-role")]
    values = values_for(components) | {"image": {"tag": "dev"}}
    if "cluster-wide" in components:
        components = [*components, "holder-role"]
    images = [{"name": "lease-identity", "newTag": "dev"}]
    expected = by_name(kustomize(tmp_path, [*components, "evict-unready"], images=images))
    del expected["Namespace", "kube-apiserver-lease"]
    if "monitoring" in components:  # Where an overlay puts the runbook's URL.
        del expected["PrometheusRule", "lease-identity"]["metadata"]["annotations"]

    for major in HELM_MAJORS:
        rendered = by_name(template(values, "--no-hooks", major=major))
        rendered.pop(("NetworkPolicy", "lease-identity.test"), None)
        assert rendered == expected


@pytest.fixture(scope="module", params=["chart", "kustomize"])
def everything(request, tmp_path_factory):
    if request.param == "chart":
        return template(EVERYTHING)
    example = MANIFESTS / "examples/sidecar"
    folder = tmp_path_factory.mktemp("overlay")
    return kustomize(folder, COMPONENTS) + kustomize(folder, base=example)


def test_no_pod_has_a_fixed_user_because_openshift_refuses_that(everything):
    text = json.dumps(everything)
    assert "runAsNonRoot" in text
    assert "runAsUser" not in text
    assert "runAsGroup" not in text


def test_the_network_policy_allows_dns(everything):
    rules = by_name(everything)["NetworkPolicy", "lease-identity"]["spec"]["egress"]
    ports = {(each["port"], each.get("protocol")) for rule in rules for each in rule["ports"]}
    assert ports >= {(port, protocol) for port in (53, 5353, 8053) for protocol in ("UDP", "TCP")}


def test_the_monitoring_objects_fit_the_schemas_of_the_prometheus_operator(everything):
    objects = [each for each in everything if each["apiVersion"] == "monitoring.coreos.com/v1"]
    assert sorted(each["kind"] for each in objects) == ["PodMonitor"] * 2 + ["PrometheusRule"]
    for each in objects:
        check_schema(getattr(prometheus_operator, each["kind"]), each)


def test_the_dashboard_is_the_shipped_file():
    config_map = only(template({"dashboard": {"enabled": True}}), "ConfigMap")
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert config_map["data"] == {"lease-identity.json": sources.DASHBOARD.read_text()}


def test_the_sidecar_example_leaves_port_8080_free_and_follows_replicas(tmp_path):
    replicas = [{"name": "checkout", "count": 7}]
    objects = by_name(kustomize(tmp_path, base=MANIFESTS / "examples/sidecar", replicas=replicas))
    server = objects["Deployment", "checkout"]
    (sidecar,) = server["spec"]["template"]["spec"]["initContainers"]
    assert "8080" not in json.dumps(sidecar)
    assert f"--listen=:{sidecar['ports'][0]['containerPort']}" in sidecar["args"]

    collector = objects["Deployment", "lease-identity"]["spec"]["template"]
    assert collector["metadata"]["annotations"]["lease-identity/expected"] == "auto"
    assert server["metadata"]["labels"]["lease-identity/group"] == "checkout"
    assert server["spec"]["replicas"] == 7


def test_the_documented_overlay_keeps_a_second_install_apart(tmp_path):
    (overlay,) = sources.documented(sources.ROOT / "docs/deploy.md", "namePrefix")
    first = kustomize(tmp_path, COMPONENTS)
    second = kustomize(tmp_path, COMPONENTS, **overlay)

    assert by_name(first).keys() & by_name(second).keys() == set()
    schema, level = only(second, "FlowSchema"), only(second, "PriorityLevelConfiguration")
    assert schema["spec"]["priorityLevelConfiguration"]["name"] == level["metadata"]["name"]
