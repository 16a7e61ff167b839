"""A namespace that has bound lease-identity-holder, and pods with tokens as a kubelet gets them."""

import contextlib
import json
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from tests.support.api import AdminApi
from tests.support.manifests import MANIFESTS
from tests.support.waiting import wait_until

BIND = "create rolebinding lease-identity-holder --clusterrole=lease-identity-holder"
REFUSAL = "ValidatingAdmissionPolicy 'lease-identity-holder' with binding"


def kubectl(api: AdminApi, words: str, *more: object) -> subprocess.CompletedProcess[str]:
    command = [api.plane.kubectl, f"--kubeconfig={api.plane.kubeconfig}", "-n", api.namespace]
    return subprocess.run([*command, *shlex.split(words), *more], capture_output=True, text=True)


def run(api: AdminApi, words: str, *more: object) -> None:
    assert (result := kubectl(api, words, *more)).returncode == 0, result.stderr


@contextlib.contextmanager
def holder_role(api: AdminApi) -> Iterator[None]:
    run(api, "apply -k", component := MANIFESTS / "components/holder-role")
    try:
        yield
    finally:
        run(api, "delete -k", component)


class BoundPod:
    def __init__(self, admin: AdminApi, folder: Path, name: str, account: str = "default") -> None:
        self.name, self._admin = name, admin
        home = f"/api/v1/namespaces/{admin.namespace}"
        self.path = f"{home}/pods/{name}"
        admin.request("POST", f"{home}/serviceaccounts", {"metadata": {"name": account}})
        containers = [{"name": "app", "image": "i"}]
        spec = {"serviceAccountName": account, "nodeName": "node-1", "containers": containers}
        pod = admin.call("POST", f"{home}/pods", {"metadata": {"name": name}, "spec": spec})
        self.uid = pod["metadata"]["uid"]
        bound = {"spec": {"boundObjectRef": {"kind": "Pod", "name": name, "uid": self.uid}}}
        token = admin.call("POST", f"{home}/serviceaccounts/{account}/token", bound)["status"]
        self.api = admin.with_token(token["token"])
        self.marks = {"lease-identity/writer": f"{account}:{name}"}

        config = yaml.safe_load(admin.plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token["token"]}
        self.kubeconfig = folder / f"{self.uid}.kubeconfig"
        self.kubeconfig.write_text(json.dumps(config))

    @property
    def flags(self) -> dict:
        """Those of a sidecar."""
        where = {"pod": self.name, "pod_uid": self.uid, "hostname": "node-1"}
        return {"kubeconfig": self.kubeconfig, "group": "web", **where}

    def delete(self, grace: int = 0) -> None:
        self._admin.call("DELETE", self.path, {"gracePeriodSeconds": grace})

    def refusal(self, method: str, lease: dict) -> str | None:
        """What the policy says to a dry run of this write. None if the write would succeed."""
        name = "" if method == "POST" else "/" + lease["metadata"]["name"]
        body = None if method == "DELETE" else lease
        status, reply = self.api.request(method, f"{self.api.leases_path}{name}?dryRun=All", body)
        if status < 300:
            return None
        assert (status, REFUSAL in reply["message"]) == (403, True), reply
        return reply["message"].partition("denied request: ")[2].partition(";")[0]


def bind_the_role(api: AdminApi, folder: Path) -> None:
    """Returns when both the binding and the policy are in force."""
    run(api, f"{BIND} --group=system:serviceaccounts:{api.namespace}")
    pod, lock = BoundPod(api, folder, "early"), {"metadata": {"name": "lock"}}
    path = f"{api.leases_path}?dryRun=All"
    wait_until(lambda: REFUSAL in str(pod.api.request("POST", path, lock)[1]))
