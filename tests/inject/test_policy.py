"""The admission policies on the real apiserver, and `inject` beside them."""

import json
import subprocess

import pytest
import yaml

from lease_identity.inject.rules import Refusal
from tests.inject.pods import (
    IMAGE,
    INJECTED,
    KINDS,
    LABELS,
    REFUSED,
    container,
    injected,
    pod,
    sidecar_of,
    workload,
)
from tests.monitoring import sources
from tests.support.api import AdminApi, new_namespace_name
from tests.support.manifests import CHART, HELM_MAJORS, HelmError, helm, kustomize, template
from tests.support.plane import audited_plane
from tests.support.waiting import wait_until

GROUP = "admissionregistration.k8s.io"
REPOSITORY, TAG = IMAGE.split(":")
VALUES = {"injection": {"enabled": True, "image": {"repository": REPOSITORY, "tag": TAG}}}


def path_of(api, document):
    version = document["apiVersion"]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    return f"{root}/namespaces/{api.namespace}/{document['kind'].lower()}s"


def admit(api, document):
    """What the apiserver would store, or the reason for its refusal."""
    path = f"{path_of(api, document)}?dryRun=All&fieldValidation=Strict"
    status, body = api.request("POST", path, document)[:2]
    return body if status == 201 else body["message"].partition("denied request: ")[2] or body


def unlabelled(document):
    return document | {"metadata": document["metadata"] | {"labels": {}}}


def spec_of(stored):
    """The default token's volume has a random name, and is added before or after ours."""
    spec = stored["spec"]
    name = next((v["name"] for v in spec["volumes"] if v["name"].startswith("kube-api-")), "-/-")
    spec = spec | {"volumes": [volume for volume in spec["volumes"] if volume["name"] != name]}
    return json.loads(json.dumps(spec).replace(name, "default-token"))


def release(api, command, values):
    where = [f"--kubeconfig={api.plane.kubeconfig}", f"--namespace={api.namespace}"]
    helm(4, command, "leases", CHART, *where, values=values)


def test_the_policy_and_inject_agree(subtests):
    """One test, because its control plane takes seconds to start."""
    flags = ["--feature-gates=MutatingAdmissionPolicy=true"]
    with audited_plane(apiserver_flags=[*flags, f"--runtime-config={GROUP}/v1beta1=true"]) as plane:
        api = AdminApi(plane, new_namespace_name())
        api.create_namespace()
        accounts = f"/api/v1/namespaces/{api.namespace}/serviceaccounts"
        api.request("POST", accounts, {"metadata": {"name": "default"}})
        older = workload("Deployment", REFUSED["exec"][0]) | {"metadata": {"name": "older"}}
        api.call("POST", path_of(api, older), older)

        release(api, "install", {"holderRole": {"enabled": True}})
        for refused in (pod(), workload("Job", REFUSED["exec"][0])):  # One for each binding.
            wait_until(lambda refused=refused: isinstance(admit(api, refused), str))
        for check in (check_refusals, check_without_injection):
            check(api, subtests)
        with subtests.test("an older workload can still be scaled"):
            api.call("PATCH", f"{path_of(api, older)}/older", {"spec": {"replicas": 0}})

        release(api, "upgrade", VALUES)
        wait_until(lambda: isinstance(admit(api, pod()), dict))
        for check in (check_refusals, check_sidecars, check_restricted_level, check_settings):
            check(api, subtests)


def check_sidecars(api, subtests):
    for name, (document, args) in INJECTED.items():
        with subtests.test(name):
            by_policy = admit(api, document)
            assert "spec" in by_policy, by_policy
            assert sidecar_of(by_policy)["args"][4:] == args
            # Without the labels, the apiserver only adds its defaults.
            assert spec_of(by_policy) == spec_of(admit(api, unlabelled(injected(document))))
            earlier = injected(document, image="old:1", extra_args=["--stats"])
            assert spec_of(admit(api, earlier)) == spec_of(by_policy)
    for labels in (LABELS | {"lease-identity/inject": "false"}, {"lease-identity/group": "a"}):
        assert "initContainers" not in admit(api, pod(labels=labels))["spec"]


def check_refusals(api, subtests):
    documents = {name: (document, reason) for name, (document, reason) in REFUSED.items()}
    for kind in KINDS:
        documents[kind] = workload(kind, REFUSED["exec"][0]), "exec probe"
        assert "spec" in admit(api, workload(kind))
    misplaced = workload("Deployment", pod(labels={"lease-identity/group": "checkout"}))
    misplaced["metadata"]["labels"] = LABELS
    documents["labels on the workload"] = misplaced, "only on the workload"
    for name, (document, reason) in documents.items():
        with subtests.test(name):
            with pytest.raises(Refusal, match=reason) as refusal:
                injected(document)
            assert f"{document['kind']}/web: {admit(api, document)}" == str(refusal.value)


def check_without_injection(api, subtests):
    assert "run `lease-identity inject` on the manifest" in admit(api, pod())
    for name, (document, _) in INJECTED.items():
        with subtests.test(name):
            assert isinstance(admit(api, injected(document)), dict)

    stale = injected(pod())
    stale["spec"]["containers"] = [container(image="shop/web:1")]  # As `kubectl set image` does.
    assert "run `lease-identity inject` again" in admit(api, stale)

    def patch(name, change):
        return api.request("PATCH", f"{path_of(api, pod())}/{name}", change)[1]

    for name, document in {"joined": injected(pod()), "plain": pod(labels={})}.items():
        document["metadata"]["name"] = name
        stored = api.call("POST", path_of(api, document), document)
        assert "spec" in patch(name, {"metadata": {"annotations": {"lease-identity/port": "x"}}})
        if name == "joined":
            patch(name, {"metadata": {"annotations": None}})
            [server] = stored["spec"]["containers"]
            downgrade = {"spec": {"containers": [server | {"image": "shop/web:1"}]}}
            assert "replace the pod" in patch(name, downgrade)["message"]
    labelled = {"metadata": {"labels": LABELS, "annotations": None}}
    assert "a pod that exists cannot get a sidecar" in patch("plain", labelled)["message"]


def check_restricted_level(api, _):
    strict = api.in_namespace(new_namespace_name())
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.call(
        "POST", "/api/v1/namespaces", {"metadata": {"name": strict.namespace, "labels": labels}}
    )
    accounts = f"/api/v1/namespaces/{strict.namespace}/serviceaccounts"
    api.request("POST", accounts, {"metadata": {"name": "default"}})
    assert "violates PodSecurity" in admit(strict, pod())["message"]
    context = sidecar_of(injected(pod()))["securityContext"]
    assert sidecar_of(admit(strict, pod(securityContext=context)))


def check_settings(api, _):
    args = ["--log-format=json", "--data", "odd='\"\\ <é>\n"]
    settings = {
        "image": {"repository": REPOSITORY, "tag": "10", "pullPolicy": "Always"},
        "resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": 1}},
        "extraArgs": args,
    }
    release(api, "upgrade", {"injection": {"enabled": True, **settings}})
    wait_until(lambda: sidecar_of(admit(api, pod()))["image"].endswith(":10"))
    by_command = injected(
        pod(),
        image=f"{REPOSITORY}:10",
        image_pull_policy="Always",
        requests={"cpu": "500m"},
        limits={"cpu": "1"},
        extra_args=args,
    )
    assert spec_of(admit(api, pod())) == spec_of(admit(api, unlabelled(by_command)))

    release(api, "upgrade", {"injection": {"enabled": True, "resources": None}})
    wait_until(lambda: sidecar_of(admit(api, pod()))["resources"] == {})


@pytest.mark.parametrize("major", HELM_MAJORS)
def test_the_chart_refuses_a_cluster_without_the_api(api, major):
    where = [f"--kubeconfig={api.plane.kubeconfig}", f"--namespace={api.namespace}"]
    with pytest.raises(HelmError, match=r"does not serve it.*run `lease-identity inject`"):
        helm(major, "install", "leases", CHART, *where, values=VALUES)


def test_the_chart_refuses_a_flag_that_the_injection_sets():
    values = {"injection": {"enabled": True, "extraArgs": ["--stats", "--group=a"]}}
    with pytest.raises(HelmError, match="extraArgs cannot have --group,"):
        template(values, "--kube-version=1.36.0")


def policies(objects):
    ours = (each for each in objects if "injection" in each["metadata"]["name"])
    parts = ([o["kind"], o["metadata"]["name"], o["apiVersion"], o["spec"]] for o in ours)
    return sorted(json.loads(json.dumps([*parts]).replace(".kube-apiserver-lease", "")))


@pytest.mark.parametrize(
    ("component", "flag", "version"),
    [
        ("injection", "--kube-version=1.36.0", "v1"),
        ("injection", f"--api-versions={GROUP}/v1/MutatingAdmissionPolicy", "v1"),
        ("injection-beta", f"--api-versions={GROUP}/v1beta1/MutatingAdmissionPolicy", "v1beta1"),
    ],
)
def test_the_documented_overlay_gives_what_the_chart_gives(component, flag, version, tmp_path):
    [overlay] = sources.documented(sources.ROOT / "docs/injection.md", "patches")
    [patch] = overlay["patches"]
    [operation] = yaml.safe_load(patch["patch"])
    repository, tag = json.loads(operation["value"]).split(":")
    values = {"injection": {"enabled": True, "image": {"repository": repository, "tag": tag}}}

    expected = policies(kustomize(tmp_path, ["holder-role", component], patches=[patch]))
    assert [each[2] for each in expected] == [f"{GROUP}/{version}"] * 2 + [f"{GROUP}/v1"] * 3
    for major in HELM_MAJORS:
        assert policies(template(values, flag, major=major)) == expected


def test_the_component_needs_the_check_and_follows_a_prefix(tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        kustomize(tmp_path, ["injection"])
    objects = policies(kustomize(tmp_path, ["holder-role", "injection"], namePrefix="a-"))
    assert [spec["policyName"][:2] for *_, spec in objects if "policyName" in spec] == ["a-"] * 3
