"""What the chart makes of its values, and which values it refuses."""

import re
from itertools import combinations

import pytest
import yaml

from lease_identity.runtime.version import VERSION
from tests.packaging.chart_values import EVERYTHING, ON
from tests.support.manifests import CHART, HELM_MAJORS, HelmError, helm, only, template

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
FREE_FORM = {"labels", "annotations", "customLabels", "podLabels", "podAnnotations", "nodeSelector"}
FREE_FORM |= {"seccompProfile", "capabilities"}
NO_HOLDER_ROLE = {"holderRole": {"enabled": False}}  # A cluster has only one.
each_helm = pytest.mark.parametrize("major", HELM_MAJORS)


def operator(values=None, *flags, **options):
    return only(template(values, *flags, **options), "Deployment")["spec"]["template"]


def paths(values, prefix=""):
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, dict) and key not in FREE_FORM:
            yield from paths(value, f"{prefix}{key}.")


@each_helm
def test_it_passes_lint(major):
    for values in (None, EVERYTHING):
        report = helm(major, "lint", "--strict", "--kube-version=1.34.0", CHART, values=values)
        assert "0 chart(s) failed" in report


def test_it_has_the_version_of_the_program():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
    assert operator()["spec"]["containers"][0]["image"] == f"lease-identity:{VERSION}"


@each_helm
def test_a_misspelt_name_is_refused_at_every_level(major):
    typos = {f"{path}{number}x" for number, path in enumerate(paths(DEFAULTS))}
    with pytest.raises(HelmError) as refusal:
        template(None, *(f"--set={typo}=1" for typo in typos), major=major)
    assert [typo for typo in typos if typo.split(".")[-1] not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--set=expected=three", "expected"),
        ("--set=apiservers.expected=auto", "expected"),
        ("--set=expected=3", "would apply to every team's group"),
        ("--set=apiservers.expected=5-2", "the minimum is over the maximum"),
        ("--set=apiservers.extraArgs={--expected=3}", "use apiservers.expected"),
        ("--set=prometheus.podmonitor.interval=10m", "interval"),
        ("--set=podDisruptionBudget.minAvailable=1,podDisruptionBudget.maxUnavailable=1", "both"),
        ("--set=topologySpreadConstraints[0].labelSelecter=a", "labelSelecter"),
        ("--set=enabled=false", "only for the condition of a parent chart"),
        ("--set=group=Web", "group"),
        ("--set-string=events.enabled=false", "enabled"),
        ("--set-json=image.tag=1.10", "tag"),
        ("--set=image.repository=example.com/lease-identity:1", "repository"),
        ("--set=prometheus.rules.runbookUrl=https://example.com/a#b", "runbookUrl"),
        ("--set=extraArgs={--group=web}", "use the value group"),
        ("--set=extraArgs={-A}", "use clusterWide.enabled"),
        ("--set=extraEnv[0].name=LEASE_IDENTITY_EVENTS", "use events.enabled"),
        ("--set=podLabels.lease-identity/group=web", "the chart selects by that label"),
        ("--set=podAnnotations.lease-identity/expected=3", "use the value expected"),
        ("--set=serviceAccount.create=false", "set serviceAccount.name"),
        ("--set=global.imageRegistry=https://example.com", "imageRegistry"),
        ("--set=resources.limits.memory=128MB", "memory"),
        ("--set=resources.requests.memory=0.6Gi", "is 0.6Gi, which is over the limit of 512Mi"),
        ("--set=injection.resources.limits.cpu=4m", "raise injection.resources.limits.cpu"),
        ("--set=topologySpreadConstraints[0].topologyKey=zone", "maxSkew"),
        ("--namespace=kube-system", "cannot install in kube-system"),
        ("--kube-version=1.24.9", "kubeVersion"),
        ("--kube-version=1.28.4-eks-1", "needs Kubernetes 1.30"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(flag, cause):
    with pytest.raises(HelmError, match=re.escape(cause)):
        template({"clusterWide": ON}, flag)


@each_helm
def test_text_stays_text_and_zero_is_a_number(major):
    awkward = {"a": 'x": {{ y }}\n# z', "b": True, "c": 12345678, "d": "010"}
    values = {"podAnnotations": awkward, "expected": 0, "replicaCount": 0, "group": "123"}
    values["fullnameOverride"] = "yes"
    deployment = only(template(values, release="1e3", namespace="true", major=major), "Deployment")
    pod = deployment["spec"]["template"]["metadata"]
    as_text = awkward | {"b": "true", "c": "12345678", "lease-identity/expected": "0"}
    assert pod["annotations"] == as_text
    assert pod["labels"]["lease-identity/group"] == "123"
    assert pod["labels"]["app.kubernetes.io/instance"] == "1e3"
    assert (deployment["metadata"]["namespace"], deployment["spec"]["replicas"]) == ("true", 0)


def test_a_name_that_a_service_cannot_have_is_refused():
    with pytest.raises(HelmError, match="set fullnameOverride"):
        template(release="1st")


def test_a_number_may_be_in_quotes():
    numbers = "replicaCount=2,podDisruptionBudget.maxUnavailable=2"
    numbers += ",apiservers.replicaCount=2,apiservers.expected=2"
    numbers += ",topologySpreadConstraints[0].maxSkew=2"
    spread = {"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    values = EVERYTHING | {"topologySpreadConstraints": [spread]}
    assert template(values, f"--set-string={numbers}") == template(values, f"--set={numbers}")


def test_the_settings_reach_every_pod():
    shared = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"pool": "system"},
        "priorityClassName": "high",
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
    }
    image = {"repository": "registry.example.com:5000/li", "tag": "1", "digest": "sha256:0a"}
    labels = {"customLabels": {"team": "platform"}, "podLabels": {"tier": "system"}}
    own = {"extraEnv": [{"name": "HTTPS_PROXY", "value": "a"}], "resources": {"limits": {"cpu": 1}}}
    others = {"image": image, "apiservers": ON | own, "podAnnotations": {"mesh/inject": False}}
    objects = template(EVERYTHING | shared | labels | own | others)

    assert {each["metadata"]["labels"]["team"] for each in objects} == {"platform"}
    pods = [each["spec"]["template"] for each in objects if each["kind"] in ("Deployment", "Job")]
    pods += [each for each in objects if each["kind"] == "Pod"]
    assert len(pods) == 5
    for pod in pods:
        assert pod["metadata"]["labels"].items() >= {("team", "platform"), ("tier", "system")}
        assert pod["spec"].items() >= shared.items()
        assert pod["metadata"]["annotations"]["mesh/inject"] == "false"
        (container,) = pod["spec"]["containers"]
        assert container["image"] == "registry.example.com:5000/li@sha256:0a"
        assert container["env"][-1:] == own["extraEnv"]
        assert container["resources"]["limits"]["cpu"] == 1


def test_the_test_pods_may_reach_the_api_and_are_not_in_the_service():
    objects = template(EVERYTHING)
    policies = [each["spec"] for each in objects if each["kind"] == "NetworkPolicy"]
    tests = [each["metadata"]["labels"].items() for each in objects if each["kind"] == "Pod"]
    assert len(tests) == 2
    for labels in tests:
        (policy,) = (p for p in policies if p["podSelector"]["matchLabels"].items() <= labels)
        assert policy["egress"] == DEFAULTS["networkPolicy"]["egress"]
        assert not only(objects, "Service")["spec"]["selector"].items() <= labels


def test_flags_variables_and_resources_are_added_to_the_shipped_ones():
    replaced, added = {"name": "POD_NAME", "value": "mine"}, {"name": "HTTPS_PROXY", "value": "a"}
    values = {"extraArgs": ["--label=team=a"], "extraEnv": [added, replaced]}
    (container,) = operator(values, "--set=resources.limits.memory=1Gi")["spec"]["containers"]
    (shipped,) = operator()["spec"]["containers"]
    assert container["args"] == ["run", "--label=team=a", "--label=pod=$(POD_NAME)"]
    assert container["env"] == [replaced, *shipped["env"][1:], added]
    assert container["resources"] == DEFAULTS["resources"] | {"limits": {"memory": "1Gi"}}


def test_the_name_and_the_budget_can_be_set_as_in_other_charts():
    values = {"nameOverride": "leases", "podDisruptionBudget": {"minAvailable": "50%"}}
    budget = only(template(values, release="a"), "PodDisruptionBudget")
    assert budget["metadata"]["name"] == "a-leases"
    assert (budget["spec"]["minAvailable"], budget["spec"].get("maxUnavailable")) == ("50%", None)


def test_the_policy_confines_an_account_that_the_chart_did_not_make():
    account = {"serviceAccount": {"create": False, "name": "mine"}, "rbac": {"create": False}}
    objects = template(account | {"clusterWide": ON} | NO_HOLDER_ROLE, namespace="ops")
    assert not [each for each in objects if re.search("Role|Account", each["kind"])]
    (condition,) = only(objects, "ValidatingAdmissionPolicy")["spec"]["matchConditions"]
    assert condition["expression"].endswith("== 'system:serviceaccount:ops:mine'")


@each_helm
def test_each_alert_gets_the_runbook_and_falls_back_to_the_releases_namespace(major):
    page = "https://wiki.example.com/alerts?team=a&v=2"
    rules = ON | {"runbookUrl": page, "labels": {"release": "stack"}}
    objects = template({"prometheus": {"rules": rules}}, namespace="ops", major=major)
    resource = only(objects, "PrometheusRule")
    assert resource["metadata"]["labels"]["release"] == "stack"
    alerts = {r["alert"]: r for r in resource["spec"]["groups"][0]["rules"] if "alert" in r}
    for name, alert in alerts.items():
        assert alert["annotations"]["runbook_url"] == f"{page}#{name.lower()}"
    assert '"ops"' in alerts["LeaseIdentityDown"]["expr"]
    assert "kube-apiserver-lease" not in str(alerts)


def test_two_releases_share_no_object_and_select_only_their_own_pods():
    long = "x" * 52
    places = [("a", "b-c"), ("d", "b-c"), ("a", "e"), (f"{long}1", "e"), (f"{long}2", "e")]
    places += [("lease-identity", "e"), ("lease-identity-test", "e")]
    values = EVERYTHING | NO_HOLDER_ROLE | {"dashboard": ON | {"namespace": "grafana"}}
    releases = [template(values, release=name, namespace=namespace) for name, namespace in places]

    def identities(objects):
        return {(o["kind"], o["metadata"].get("namespace"), o["metadata"]["name"]) for o in objects}

    for first, second in combinations(releases, 2):
        assert not identities(first) & identities(second)
    for (name, _), objects in zip(places, releases, strict=True):
        assert "Namespace" not in {each["kind"] for each in objects}
        assert len(only(objects, "Service")["metadata"]["name"]) <= 63
        specs = [o.get("spec", {}) for o in objects if "-sidecars" not in o["metadata"]["name"]]
        selectors = [spec[key] for spec in specs for key in {"selector", "podSelector"} & {*spec}]
        instances = [s.get("matchLabels", s)["app.kubernetes.io/instance"] for s in selectors]
        assert instances == [name] * 8
