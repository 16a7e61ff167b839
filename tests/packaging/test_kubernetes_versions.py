"""The oldest supported Kubernetes and the newest accept the manifests, in a server-side dry run."""

import subprocess

import pytest

from tests.packaging.chart_values import ON, values_for
from tests.support.api import AdminApi, new_namespace_name
from tests.support.manifests import CHART, HELM_MAJORS, helm, write_overlay
from tests.support.plane import audited_plane

OLDEST = "1.25"
ANY_VERSION = ["apiservers", "events", "network-policy"]


def kubectl(api, *arguments, stdin=None) -> list[str]:
    """The kinds that the server accepted. The kubectl is as old as the server."""
    strict = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=name"]
    command = [api.plane.kubectl, f"--kubeconfig={api.plane.kubeconfig}", *arguments, *strict]
    accepted = subprocess.check_output(command, input=stdin, text=True)
    return [line.split("/")[0].split(".")[0] for line in accepted.splitlines()]


def check_kustomize(api, folder, components):
    transformers = ["apiservers/keep-in-kube-system"]
    overlay = write_overlay(folder, components, transformers, namespace=api.namespace)
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}}
    api.call("PATCH", f"/api/v1/namespaces/{api.namespace}", restricted)
    return kubectl(api, "apply", "--server-side", "--kustomize", overlay)


def check_chart(api, components):
    values = values_for(components) | {"dashboard": ON}
    release = ["leases", CHART, f"--namespace={api.namespace}"]
    release += [f"--kubeconfig={api.plane.kubeconfig}", "--dry-run=server"]
    for major in HELM_MAJORS:
        assert "helm test" in helm(major, "install", *release, values=values)
    # Helm's dry run reads the version and the schemas, but sends no object through admission.
    text = helm(4, "template", *release, "--skip-tests", values=values)
    return kubectl(api, "create", "--filename=-", stdin=text)


def test_the_oldest(tmp_path):
    with audited_plane(version=OLDEST) as plane:
        api = AdminApi(plane, new_namespace_name())
        api.create_namespace()
        assert api.call("GET", "/version")["gitVersion"].startswith(f"v{OLDEST}.")
        for kinds in (check_kustomize(api, tmp_path, ANY_VERSION), check_chart(api, ANY_VERSION)):
            assert {"deployment", "poddisruptionbudget", "networkpolicy"} < set(kinds)

        with pytest.raises(subprocess.CalledProcessError):
            check_kustomize(api, tmp_path, [*ANY_VERSION, "evict-unready"])


def test_the_newest(api, tmp_path):
    components = ["apiservers", "network-policy", "flow-schema", "cluster-wide"]
    by_kustomize = check_kustomize(api, tmp_path, [*components, "evict-unready"])
    for kinds in (by_kustomize, check_chart(api, components)):
        assert {"deployment", "flowschema", "validatingadmissionpolicy"} < set(kinds)
