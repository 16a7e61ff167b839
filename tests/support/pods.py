"""Pods and their statuses, as a kubelet reports them. The local control plane has no kubelet."""

import time
from datetime import UTC, datetime

GROUP_LABEL = "lease-identity/group"
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


def whole_second(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def running(since: float) -> dict:
    return {"running": {"startedAt": whole_second(since)}}


def terminated(started: float, finished: float, reason="OOMKilled", exit_code=137) -> dict:
    times = {"startedAt": whole_second(started), "finishedAt": whole_second(finished)}
    return {"terminated": {"reason": reason, "exitCode": exit_code, **times}}


def waiting(reason: str, message: str = "") -> dict:
    return {"waiting": {"reason": reason, "message": message}}


def container_status(name: str, state: dict, last_state: dict | None = None, **fields) -> dict:
    required = {"image": "i", "imageID": "", "ready": False, "restartCount": int(bool(last_state))}
    return {"name": name, "state": state, "lastState": last_state or {}, **required | fields}


def owned_by(kind: str, name: str) -> dict:
    """Metadata."""
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": True}
    return {"ownerReferences": [owner]}


def pod_document(name="p", status=None, containers=(("app", "i"),), **metadata) -> dict:
    defaults = {"name": name, "namespace": "ns", "uid": name, "labels": {GROUP_LABEL: "web"}}
    spec = {"nodeName": "node-1", "containers": [{"name": n, "image": i} for n, i in containers]}
    return {"metadata": defaults | metadata, "spec": spec, "status": status or {}}


class Pod:
    """A pod in the API whose containers have been running for a minute."""

    def __init__(self, api, name: str, containers=("app",), image="i", **metadata) -> None:
        self.name, self.started = name, time.time() - 60
        self._api = api
        self.path = f"/api/v1/namespaces/{api.namespace}/pods/{name}"
        accounts = f"/api/v1/namespaces/{api.namespace}/serviceaccounts"
        api.request("POST", accounts, {"metadata": {"name": "default"}})
        body = {
            "metadata": {"name": name, "labels": {GROUP_LABEL: "web"}, **metadata},
            "spec": {
                "nodeName": "node-1",
                "containers": [{"name": each, "image": image} for each in containers],
            },
        }
        self.uid = api.call("POST", self.path.rpartition("/")[0], body)["metadata"]["uid"]
        self._statuses = {
            each: container_status(each, running(self.started)) for each in containers
        }
        self.report(
            phase="Running",
            podIP="10.0.0.5",
            podIPs=[{"ip": "10.0.0.5"}, {"ip": "fd00::5"}],
            conditions=[{"type": "Ready", "status": "True"}],
        )

    @property
    def flags(self) -> dict:
        return {"pod": self.name, "pod_uid": self.uid, "container": next(iter(self._statuses))}

    def report(self, **status) -> None:
        status["containerStatuses"] = [*self._statuses.values()]
        self._api.call("PATCH", f"{self.path}/status", {"status": status})

    def crash(self, container="app", *, at: float | None = None, reason="OOMKilled") -> None:
        run = terminated(self.started, at or time.time(), reason)
        self._statuses[container] = container_status(container, BACKING_OFF, run)
        self.report()

    def set_state(self, container: str, state: dict, last_state=None, **status) -> None:
        self._statuses[container] = container_status(container, state, last_state)
        self.report(**status)

    def force_deletion(self) -> None:
        self._api.call("DELETE", self.path, {"gracePeriodSeconds": 0})
