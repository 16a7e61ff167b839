"""One Deployment, its pods and what they export."""

import json
from dataclasses import dataclass

from e2e import node
from e2e.kubectl import Object, items, kubectl
from e2e.metrics import total

OPERATOR = "app.kubernetes.io/component=operator"


def is_ready(pod: Object) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True"


@dataclass(frozen=True)
class Workload:
    namespace: str
    name: str = "lease-identity"
    selector: str = OPERATOR

    def kubectl(self, *args: str) -> str:
        return kubectl("--namespace", self.namespace, *args)

    def pods(self) -> list[Object]:
        return items("pods", "--namespace", self.namespace, "--selector", self.selector)

    def leases(self, group: str = "kube-apiserver") -> list[Object]:
        return items("leases", "--namespace", self.namespace, f"-l=k8s.io/component={group}")

    def readiness(self) -> list[bool]:
        return [is_ready(pod) for pod in self.pods()]

    def restarts(self) -> dict[str, int]:
        return {
            f"{pod['metadata']['name']}/{status['name']}": status["restartCount"]
            for pod in self.pods()
            for kind in ("initContainerStatuses", "containerStatuses")
            for status in pod["status"].get(kind, [])
        }

    def metric(self, name: str, **labels: str) -> list[float | None]:
        """One value for each pod."""
        return [total(node.scrape(pod), f"lease_identity_{name}", **labels) for pod in self.pods()]

    def count(self, state: str, group: str = "kube-apiserver") -> list[float | None]:
        return self.metric("leases", state=state, lease_group=group)

    def scale(self, replicas: int) -> None:
        self.kubectl("scale", "deployment", self.name, f"--replicas={replicas}")

    def is_rolled_out(self) -> bool:
        deployment = json.loads(self.kubectl("get", "deployment", self.name, "--output=json"))
        status, wanted = deployment["status"], deployment["spec"]["replicas"]
        return (
            status.get("observedGeneration") == deployment["metadata"]["generation"]
            and status.get("updatedReplicas", 0) == wanted
            # The Deployment's own numbers leave out pods that are still terminating.
            and self.readiness() == [True] * wanted
        )
