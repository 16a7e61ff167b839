"""The changes that docs/deploy.md suggests for an overlay."""

import json

import pytest
import yaml

from tests.support.manifests import MANIFESTS, kustomize

EXPECTED = "lease-identity/expected"
TARGET = {"kind": "Deployment", "name": "lease-identity"}


def operator_of(tmp_path, components=(), **overlay):
    return {each["kind"]: each for each in kustomize(tmp_path, components, **overlay)}


@pytest.mark.parametrize(
    ("overlay", "expected"),
    [
        ({"replicas": [{"name": "lease-identity", "count": 5}]}, "auto"),
        (
            {
                "replacements": [
                    {
                        "source": TARGET | {"fieldPath": "spec.replicas"},
                        "targets": [
                            {
                                "select": TARGET,
                                "fieldPaths": [f"spec.template.metadata.annotations.{EXPECTED}"],
                            }
                        ],
                    }
                ]
            },
            "3",
        ),
    ],
)
def test_the_annotation_sets_the_expected_count(overlay, expected, tmp_path):
    pod = operator_of(tmp_path, **overlay)["Deployment"]["spec"]["template"]
    variables = {each["name"]: each for each in pod["spec"]["containers"][0]["env"]}
    assert pod["metadata"]["annotations"] == {EXPECTED: expected}
    assert EXPECTED in variables["LEASE_IDENTITY_EXPECTED"]["valueFrom"]["fieldRef"]["fieldPath"]


def test_the_events_component_adds_the_flag_and_the_permission(tmp_path):
    built = operator_of(tmp_path, ["events"])
    variables = built["Deployment"]["spec"]["template"]["spec"]["containers"][0]["env"]
    assert variables[-1] == {"name": "LEASE_IDENTITY_EVENTS", "value": "true"}
    assert built["Role"]["rules"][-1]["apiGroups"] == ["events.k8s.io"]


def test_an_overlay_that_changes_the_group_does_not_add_to_the_default_one(api, cli, tmp_path):
    variable = {"name": "LEASE_IDENTITY_GROUP", "value": "gateway"}
    patch = [{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": variable}]
    gateway = {"namePrefix": "gw-", "patches": [{"target": TARGET, "patch": json.dumps(patch)}]}
    for overlay in ({}, gateway):
        deployment = operator_of(tmp_path, namespace=api.namespace, **overlay)["Deployment"]
        api.call("POST", f"/apis/apps/v1/namespaces/{api.namespace}/deployments", deployment)

    groups = json.loads(cli("status", all_groups=True, output="json").stdout)["groups"]

    expected = {each["group"]: each["expected"] for each in groups}
    assert expected == {"gateway": 3, "kube-apiserver": 3}


def test_the_sidecars_token_lasts_as_long_as_the_default_one():
    objects = yaml.safe_load_all((MANIFESTS / "examples/sidecar/server.yaml").read_text())
    (server,) = (each for each in objects if each["kind"] == "Deployment")
    tokens = [
        source["serviceAccountToken"]
        for volume in server["spec"]["template"]["spec"]["volumes"]
        for source in volume.get("projected", {}).get("sources", ())
        if "serviceAccountToken" in source
    ]
    assert [token["expirationSeconds"] for token in tokens] == [3607]
