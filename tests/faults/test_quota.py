"""A ResourceQuota on Leases. There is no controller here, so the tests write the quota's status."""

import json

import pytest

from lease_identity import Identity
from tests.support.api import AdminApi, new_namespace_name
from tests.support.leases import lease_document
from tests.support.plane import audited_plane
from tests.support.waiting import wait_until

LEASES = "count/leases.coordination.k8s.io"


def set_quota(api, hard: int, used: int | None) -> None:
    """Return when the apiserver enforces it. `used` is None before the controller has counted."""
    quotas = f"/api/v1/namespaces/{api.namespace}/resourcequotas"
    api.request("POST", quotas, {"metadata": {"name": "few"}, "spec": {"hard": {LEASES: hard}}})
    status = {"hard": {LEASES: hard}, "used": {LEASES: used}}
    api.call("PATCH", f"{quotas}/few/status", {"status": status})
    words = "status unknown" if used is None else "exceeded quota" if used >= hard else "renewTime"
    path = f"{api.leases_path}?dryRun=All"
    wait_until(lambda: words in str(api.request("POST", path, lease_document())))


@pytest.mark.parametrize(
    ("used", "cause", "advice"),
    [
        (1, "a ResourceQuota allows no more Leases", f"raise its {LEASES}"),
        (None, "a ResourceQuota has not counted the Leases", "kube-controller-manager"),
    ],
    ids=["full", "unknown"],
)
def test_a_refusal_is_explained_everywhere(api, start, used, cause, advice):
    set_quota(api, 1, used)
    explained = f"{cause} in the namespace {api.namespace}.*{advice}.*quota: few"

    holder = start("hold")
    holder.wait_for_log(f"WARNING cannot renew the Lease: {explained}")
    wait_until(lambda: holder.get("/readyz"), satisfies=lambda reply: advice in reply[1])
    identity = Identity(kubeconfig=api.plane.kubeconfig, namespace=api.namespace, timeout=2)
    with pytest.raises(TimeoutError, match=explained), identity:
        pass
    assert holder.log.count(cause) == 1

    set_quota(api, 5, 1)
    holder.wait_ready()
    set_quota(api, 1, used)  # A quota does not stop renewals.
    before = holder.metric("renewals_total", result="success")
    wait_until(lambda: holder.metric("renewals_total", result="success") > before + 1)


def test_a_cluster_that_requires_a_quota(tmp_path):
    limited = {"apiGroup": "coordination.k8s.io", "resource": "leases", "matchContains": [LEASES]}
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    quota = {**version, "kind": "ResourceQuotaConfiguration", "limitedResources": [limited]}
    plugins = [{"name": "ResourceQuota", "configuration": quota}]
    file = tmp_path / "admission.json"
    file.write_text(json.dumps({**version, "kind": "AdmissionConfiguration", "plugins": plugins}))
    with audited_plane(apiserver_flags=[f"--admission-control-config-file={file}"]) as plane:
        api = AdminApi(plane, new_namespace_name())
        api.create_namespace()
        identity = Identity(kubeconfig=plane.kubeconfig, namespace=api.namespace, timeout=2)
        with pytest.raises(TimeoutError, match=f"create one for {LEASES}"), identity:
            pass
