"""Groups made from the sidecar example, which a test may change before it applies them."""

import json
import tempfile
from dataclasses import dataclass
from typing import Self

import yaml

from e2e.installing import ROOT
from e2e.kubectl import Object, kubectl
from e2e.workload import Workload

EXAMPLE = ROOT / "manifests/examples/sidecar"
IMAGE = "lease-identity:dev"


@dataclass(frozen=True)
class Team(Workload):
    """The workload and its group have the same name."""

    @classmethod
    def named(cls, namespace: str, name: str) -> Self:
        return cls(namespace, name, f"lease-identity/group={name}")

    def manifest(self, replicas: int = 1, kind: str = "Deployment") -> Object:
        workload: Object = yaml.safe_load((EXAMPLE / "server.yaml").read_text())
        labels = {"app.kubernetes.io/name": self.name, "lease-identity/group": self.name}
        workload |= {"kind": kind, "metadata": {"name": self.name, "labels": labels}}
        workload["spec"] |= {"replicas": replicas, "selector": {"matchLabels": labels}}
        del workload["spec"]["minReadySeconds"]  # It would add 10 s to each step of a rollout.
        workload["spec"]["template"]["metadata"]["labels"] = labels
        sidecar, server = sidecar_of(workload), server_of(workload)
        sidecar["image"] = server["image"] = IMAGE
        sidecar["args"][sidecar["args"].index("--group=checkout")] = f"--group={self.name}"
        return workload

    def apply(self, *objects: Object) -> None:
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump({"apiVersion": "v1", "kind": "List", "items": objects}, file)
            file.flush()
            self.kubectl("apply", f"--filename={file.name}")

    def create_namespace(self) -> None:
        kubectl("create", "namespace", self.namespace)
        self.kubectl("create", "configmap", "checkout", f"--from-file={EXAMPLE / 'server.py'}")


def account() -> list[Object]:
    """The ServiceAccount of the pods, with its binding. It needs the fixture `holder_role`."""
    return [*yaml.safe_load_all((EXAMPLE / "server-rbac.yaml").read_text())]


def pod_spec(workload: Object) -> Object:
    spec: Object = workload["spec"]["template"]["spec"]
    return spec


def sidecar_of(workload: Object) -> Object:
    sidecar: Object = pod_spec(workload)["initContainers"][0]
    return sidecar


def server_of(workload: Object) -> Object:
    server: Object = pod_spec(workload)["containers"][0]
    return server
