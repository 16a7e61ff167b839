"""The API server enforces the policy of manifests/components/cluster-wide."""

import subprocess

import pytest

from tests.support.api import AdminApi, kubeconfig_token
from tests.support.collection import name_of, outlast_a_collection
from tests.support.leases import OURS, lease_document, seconds_ago
from tests.support.manifests import write_overlay
from tests.support.waiting import wait_for_value

OVERLAYS = {
    "as shipped": ({}, "kube-apiserver-lease", "lease-identity"),
    "renamed": ({"namespace": "ops", "namePrefix": "a-"}, "ops", "a-lease-identity"),
}


@pytest.fixture(params=OVERLAYS)
def account(request, api, tmp_path):
    """The shipped ServiceAccount's access to its own namespace, and its kubeconfig."""
    settings, namespace, name = OVERLAYS[request.param]
    write_overlay(tmp_path, ["cluster-wide"], **settings)
    kubectl = [api.plane.kubectl, f"--kubeconfig={api.plane.kubeconfig}"]
    subprocess.run([*kubectl, "apply", "-k", tmp_path], check=True)
    kubeconfig = api.plane.kubeconfig_for_service_account(namespace, name)
    ours = api.in_namespace(namespace).with_token(kubeconfig_token(kubeconfig))
    foreign = name_of(api.create_lease(group=None))

    def is_enforced() -> bool:
        reply = ours.request("DELETE", f"{api.leases_path}/{foreign}?dryRun=All")[1]
        return "ValidatingAdmissionPolicy" in reply.get("message", "")

    wait_for_value(is_enforced, True)
    yield ours, kubeconfig
    kinds = "clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding"
    selector = "-l=app.kubernetes.io/name=lease-identity"
    subprocess.run([*kubectl, "delete", kinds, selector], check=True)
    for arguments in (["deployments"], ["leases"]):
        subprocess.run([*kubectl, "delete", "-n", namespace, "--all", *arguments], check=True)


def allowed(ours: AdminApi, api: AdminApi, **fields) -> set[str]:
    """What our account can do to such a Lease. The admin can do all of it."""
    renewal = {"spec": {"renewTime": seconds_ago(-1)}}
    tries = {
        "dry run": ("PATCH", "?dryRun=All", renewal),
        "note": ("PATCH", "", {"metadata": {"annotations": OURS | {"lease-identity/down": "{}"}}}),
        "take": ("PATCH", "", {"spec": {"holderIdentity": "us"}}),
        "delete": ("DELETE", "", None),
    }
    results = set()
    for action, (method, query, body) in tries.items():
        name = name_of(api.create_lease(**fields))
        status, reply = ours.request(method, f"{api.leases_path}/{name}{query}", body)
        assert status == 200 or (status == 403 and "ValidatingAdmissionPolicy" in str(reply)), reply
        results |= {action} if status == 200 else set()
        api.request("DELETE", f"{api.leases_path}/{name}")
        assert api.get_lease(name) is None
    return results


def test_our_account_is_confined_and_can_still_do_its_work(api, account, team, start):
    (ours, kubeconfig), shop = account, team("shop")
    assert allowed(ours, shop, annotations=OURS) == {"dry run", "note", "delete"}
    assert allowed(ours, shop) == set()
    assert allowed(ours, shop, group=None) == set()
    assert allowed(ours, api.in_namespace(ours.namespace), group=None) == set()
    roster = {"group": None, "labels": {"lease-identity/owners-of": "web"}}
    assert "note" in allowed(ours, api.in_namespace(ours.namespace), **roster)
    assert allowed(ours, shop, **roster) == set()
    for namespace in ("kube-system", "kube-node-lease"):
        assert allowed(ours, api.in_namespace(namespace), annotations=OURS) == set()
    assert ours.request("POST", shop.leases_path, lease_document(annotations=OURS))[0] == 403

    # A team's own account may have our name, and write Leases in another namespace.
    namesake = api.create_account([], name="lease-identity")
    shop.grant(namesake, "coordination.k8s.io", ["leases"], "create")
    theirs = shop.with_token(namesake.token)
    wait_for_value(lambda: theirs.request("POST", shop.leases_path, lease_document())[0], 201)

    flags = {"kubeconfig": kubeconfig, "namespace": ours.namespace, "renew_interval": "1s"}
    operator = start("run", "-A", pods=True, events=True, **flags).wait_ready()
    outlast_a_collection(shop, group="web", annotations=OURS)
    wait_for_value(lambda: [event["reason"] for event in shop.events()], ["LeaseCollected"])
    assert operator.metric("expected_members") == 3
    assert "not granted" not in operator.log
