"""Values as platforms and parent charts write them: globals, nulls, and selectors left out."""

import json
import re
import shutil

import pytest
import yaml

from lease_identity.runtime.version import VERSION
from tests.packaging.chart_values import EVERYTHING, ON
from tests.support.manifests import CHART, HELM_MAJORS, helm, only, template
from tests.support.releases import RELEASED, export_release

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
ALL_ON = EVERYTHING | {"injection": ON}
NEWEST = "--kube-version=1.36.0"
each_helm = pytest.mark.parametrize("major", HELM_MAJORS)


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    shutil.copytree(CHART, folder / "charts/lease-identity")
    chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0"}
    chart["dependencies"] = [{"name": "lease-identity", "version": VERSION}]
    (folder / "Chart.yaml").write_text(json.dumps(chart))
    return folder


def render(chart, values, major=4):
    text = helm(major, "template", "lease-identity", chart, NEWEST, values=values)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def pod_of(objects):
    return only(objects, "Deployment")["spec"]["template"]["spec"]


def images(objects):
    return set(re.findall(r'"image": "([^"]+)"', json.dumps(objects)))


@pytest.mark.parametrize(
    ("globals_", "repository", "used"),
    [
        ({"imageRegistry": "m.io"}, "team/li", "m.io/team/li"),
        ({"imageRegistry": "m.io:5000/proxy/"}, "r.io:443/team/li", "m.io:5000/proxy/team/li"),
        ({"imageRegistry": "m.io/proxy"}, "m.io/proxy/li", "m.io/proxy/li"),
        ({"imageRegistry": "m.io", "systemDefaultRegistry": "d.io"}, "localhost/li", "m.io/li"),
        ({"imageRegistry": "", "systemDefaultRegistry": "d.io"}, "li.v2", "d.io/li.v2"),
        ({"cattle": {"systemDefaultRegistry": "d.io", "clusterId": "c"}}, "a/li", "d.io/a/li"),
        ({"systemDefaultRegistry": "d.io"}, "r.io/li", "r.io/li"),
    ],
)
def test_a_global_registry(globals_, repository, used):
    values = {"global": globals_, "image": {"repository": repository, "tag": "1"}}
    assert images(template(EVERYTHING | values)) == {f"{used}:1"}


@pytest.mark.parametrize(
    ("image", "used"),
    [
        ({}, "m.io/li@sha256:0a"),
        ({"tag": "1-sidecar"}, "m.io/li:1-sidecar"),
        ({"repository": "r.io/slim"}, "m.io/slim:1"),
        ({"digest": "sha256:0b"}, "m.io/li@sha256:0b"),
    ],
)
def test_the_sidecars_image_takes_what_it_lacks_from_the_charts(image, used):
    values = {"image": {"repository": "li", "tag": "1", "digest": "sha256:0a"}}
    values |= {"global": {"imageRegistry": "m.io"}, "injection": ON | {"image": image}}
    assert used in str(only(render(CHART, values), "MutatingAdmissionPolicy"))


@each_helm
def test_the_globals_of_a_parent_chart(major, parent):
    globals_ = {"imagePullSecrets": ["pull", "b"], "imageRegistry": "m.io", "image": ["any", None]}
    values = {"global": globals_, "lease-identity": {"imagePullSecrets": [{"name": "pull"}]}}
    objects = render(parent, values, major)
    assert pod_of(objects)["imagePullSecrets"] == [{"name": "pull"}, {"name": "b"}]
    assert images(objects) == {f"m.io/lease-identity:{VERSION}"}


def nulls_at(depth, defaults, given):
    """`given`, and null for each other value at that depth."""
    values = dict(given)
    for key, default in defaults.items():
        if depth == 0:
            values.setdefault(key, None)
        elif isinstance(default, dict):
            values[key] = nulls_at(depth - 1, default or {"enabled": 0}, given.get(key, {}))
    return values


@each_helm
def test_no_null_at_any_level_reaches_an_object(major, parent):
    resources = {side: {"cpu": 1, "memory": 1} for side in ("requests", "limits")}
    known = DEFAULTS | {"resources": resources, "affinity": {"nodeAffinity": {}}}
    known["injection"] = DEFAULTS["injection"] | {"resources": resources}
    for depth, given in [(0, {}), (1, {}), (1, ALL_ON), (2, ALL_ON)]:
        values = nulls_at(depth, known, given) | {"tolerations": [None, {"key": None}]}
        for chart, ours in [(CHART, values), (parent, {"lease-identity": values})]:
            objects = render(chart, ours | {"global": None}, major)
            objects = [each for each in objects if each["kind"] != "ConfigMap"]  # Grafana's JSON.
            assert not re.search(r": null|\[null|<nil>|<no value>|%!", json.dumps(objects))


@each_helm
def test_null_gives_a_setting_its_default_back(major):
    passed_on = {"resources", "securityContext", "containerSecurityContext"}
    passed_on |= {"labels", "ingress", "egress"}

    def nulls(defaults, given):
        return {
            key: nulls(each, given.get(key, {})) if each and isinstance(each, dict) else None
            for key, each in defaults.items()
            if key not in passed_on
        } | {key: each for key, each in given.items() if not isinstance(each, dict)}

    for given in ({}, ALL_ON):
        assert render(CHART, nulls(DEFAULTS, given), major) == render(CHART, given, major)


@each_helm
@pytest.mark.parametrize(
    ("resources", "left"),
    [
        ({"limits": {"cpu": None}}, DEFAULTS["resources"] | {"limits": {"memory": "256Mi"}}),
        ({"limits": {"memory": None, "cpu": 1}}, DEFAULTS["resources"] | {"limits": {"cpu": 1}}),
        ({"limits": None, "requests": {"cpu": None}}, {"requests": {"memory": "96Mi"}}),
        (None, None),
    ],
)
def test_null_removes_a_resource(resources, left, major):
    (container,) = pod_of(template({"resources": resources}, major=major))["containers"]
    assert container.get("resources") == left


def test_a_term_without_a_selector_selects_the_pods_of_its_deployment():
    bare = {"topologyKey": "zone"}
    given = bare | {"labelSelector": {"matchLabels": {"app": "db"}}}
    skew = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    required, preferred = (
        f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred")
    )

    def placement(term):
        rules = {required: [term, given], preferred: [{"weight": 1, "podAffinityTerm": term}]}
        affinity = {"podAffinity": rules, "podAntiAffinity": rules}
        return {"affinity": affinity, "topologySpreadConstraints": [term | skew, given | skew]}

    objects = template(placement(bare) | {"apiservers": ON})
    deployments = [each["spec"] for each in objects if each["kind"] == "Deployment"]
    tests = [each["spec"] for each in objects if each["kind"] == "Pod"]
    assert len(deployments) == len(tests) == 2
    for each in deployments:
        filled = placement(bare | {"labelSelector": each["selector"]})
        assert each["template"]["spec"].items() >= filled.items()
    assert [[*each["affinity"]] for each in tests] == [["podAffinity"]] * 2


@each_helm
def test_the_values_of_the_latest_release_can_be_reused(major, api, tmp_path):
    export_release(RELEASED, tmp_path)
    where = [f"--namespace={api.namespace}", f"--kubeconfig={api.plane.kubeconfig}"]
    helm(major, "install", "a", tmp_path / "manifests/chart", *where, "--set=replicaCount=2")

    upgrade = ["upgrade", "a", CHART, *where, "--reuse-values"]
    for _ in range(2):  # Nothing that the templates add to the values may be stored.
        notes = helm(major, *upgrade, "--set=global.imageregistry=a,resources.limits=null")
    assert "does not read these global values: imageregistry." in notes
    path = f"/apis/apps/v1/namespaces/{api.namespace}/deployments/a-lease-identity"
    stored = api.call("GET", path)["spec"]
    assert stored["replicas"] == 2
    assert stored["template"]["spec"]["containers"][0]["resources"] == DEFAULTS["resources"]

    helm(major, "rollback", "a", 1, *where)
    (container,) = api.call("GET", path)["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"memory": "256Mi"}


def test_injection_works_with_the_values_of_the_latest_release(tmp_path):
    """`--reuse-values` puts them in the place of values.yaml."""
    export_release(RELEASED, tmp_path)
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(tmp_path / "manifests/chart/values.yaml", chart)
    assert render(chart, ALL_ON) == render(CHART, ALL_ON)
