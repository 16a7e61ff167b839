"""Which Leases get owners. e2e/test_helm.py shows that Kubernetes then deletes them."""

import shutil

import pytest
from yarl import URL

from lease_identity.hold.pod_token import owner_references
from lease_identity.hold.settings import HolderSettings
from lease_identity.kube import cluster as cluster_module
from lease_identity.kube.cluster import load_cluster


@pytest.fixture
def bound(api, monkeypatch):
    """The owners of the token that the kubelet would mount. This process then looks like a pod."""
    base = f"/api/v1/namespaces/{api.namespace}"
    account = api.call("POST", f"{base}/serviceaccounts", {"metadata": {"name": "ours"}})
    spec = {"serviceAccountName": "ours", "containers": [{"name": "a", "image": "a"}]}
    pod = api.call("POST", f"{base}/pods", {"metadata": {"name": "a-0"}, "spec": spec})
    owners = tuple(
        {"apiVersion": "v1", "kind": each["kind"]}
        | {key: each["metadata"][key] for key in ("name", "uid")}
        for each in (pod, account)
    )
    request = {"spec": {"boundObjectRef": owners[0]}}
    token = api.call("POST", f"{base}/serviceaccounts/ours/token", request)["status"]["token"]
    (folder := cluster_module.SERVICE_ACCOUNT).mkdir()
    (folder / "token").write_text(token)
    shutil.copy(api.plane.ca_file, folder / "ca.crt")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", URL(api.plane.url).host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(URL(api.plane.url).port))
    return owners


def test_a_lease_has_owners_only_if_they_are_certain(api, bound):
    def owners(kubeconfig=None, **changes):
        settings = {"namespace": api.namespace, "pod": "a-0", "pod_uid": bound[0]["uid"]} | changes
        token = load_cluster(kubeconfig, None).pod_token
        return owner_references(token, HolderSettings(**settings))

    assert owners() == bound
    assert owners(api.plane.kubeconfig) == ()  # It may be for another cluster.
    assert owners(namespace="other") == ()
    assert owners(pod_uid=bound[1]["uid"]) == ()
    assert owners(stable_id="a", release=True) == ()
    assert owners(release=False) == ()
    (cluster_module.SERVICE_ACCOUNT / "token").write_text("not.a.jwt")
    assert owners() == ()
