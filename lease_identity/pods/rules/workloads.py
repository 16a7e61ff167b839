"""Reading a workload: how many pods it wants, and for which group."""

import re
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from lease_identity.lease.lease import Json, read_time
from lease_identity.lease.naming import DEFAULT_GROUP, EXPECTED_ANNOTATION, POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.settings import parse_expected
from lease_identity.runtime.text import plural
from lease_identity.view.rules.room import text_size
from lease_identity.view.rules.scope import GroupKey, Scope

DEPLOYMENT = "Deployment"
LABELLED_KINDS = (DEPLOYMENT, "StatefulSet", "DaemonSet")
# It gets its label from its pod template, whichever controller made it.
REPLICA_SET = "ReplicaSet"
KINDS = (*LABELLED_KINDS, REPLICA_SET)

# Kubernetes names the pods of a Deployment NAME-HASH-RANDOM, with these characters.
_POD_SUFFIX = re.compile("-[bcdfghjklmnpqrstvwxz2456789]{1,10}-[bcdfghjklmnpqrstvwxz2456789]{5}$")

_CONTAINER = "lease-identity"
_NOT_SEEN = "has a change that its controller has not seen yet"
_LONGEST_MESSAGE = 300
_WORKLOAD_BYTES, _LABEL_TEXT_BYTES = 700, 110  # Estimates, without their text.


class Owner(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def deployment(self) -> "Owner":
        """The Deployment that would give a ReplicaSet this name."""
        return Owner(DEPLOYMENT, self.name.rpartition("-")[0])


class Failure(NamedTuple):
    """The workload has not created all its pods."""

    message: str
    since: float | None = None


class SelectorTerm(NamedTuple):
    """One part of a label selector."""

    key: str
    operator: str
    values: tuple[str, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator == "In":
            return labels.get(self.key) in self.values
        if self.operator == "NotIn":
            return labels.get(self.key) not in self.values
        if self.operator == "Exists":
            return self.key in labels
        return self.key not in labels


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    group: str | None  # None if only its own pods can tell.
    desired: int | None  # None while it is not known.
    uid: str = ""
    owner: Owner | None = None
    override: str | None = None  # Its annotation, not checked yet.
    failure: Failure | None = None
    selector: tuple[SelectorTerm, ...] = ()  # Only of a Deployment whose pods lack our label.
    pod_labels: Mapping[str, str] | None = None  # Only of a ReplicaSet that lacks our label.
    generation: int = 0
    rollout: str | None = None  # Why it may still start pods of another template.
    labels_its_pods: bool = True  # Its pod template has the same group label.

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def is_of_deployment(self) -> bool:
        return self.kind == REPLICA_SET and self.owner is not None and self.owner.kind == DEPLOYMENT

    @property
    def is_idle(self) -> bool:
        """It wants no pods, and does not stand for pods that another controller runs."""
        override = parse_expected((self.override or "").strip())
        return self.desired == 0 and not (override and override.least)

    @property
    def size(self) -> int:
        if self.desired == 0 and (self.is_of_deployment or self.group == ""):
            return 0  # An old revision. There are ten for each Deployment.
        parts = [
            *(self.pod_labels or {}).items(),
            *((each.key, *each.values) for each in self.selector),
        ]
        labels = sum(_LABEL_TEXT_BYTES + text_size(text) for part in parts for text in part)
        message = self.failure.message if self.failure else ""
        return _WORKLOAD_BYTES + labels + text_size(self.name + message)


def read_workload(kind: str, body: Json) -> Workload:
    metadata, spec, status = body["metadata"], body["spec"], body.get("status") or {}
    owner = read_owner(metadata)
    is_observed = status.get("observedGeneration") == metadata["generation"]
    override = (metadata.get("annotations") or {}).get(EXPECTED_ANNOTATION)
    desired: int | None
    if metadata.get("deletionTimestamp"):
        desired, override = 0, None
    elif kind != "DaemonSet":
        desired = int(spec["replicas"])
    elif is_observed:  # The status says 0 until the controller has looked at the nodes.
        # A node that is lost is no longer "desired", but its pod stays, as "misscheduled".
        desired = int(status["desiredNumberScheduled"]) + status.get("numberMisscheduled", 0)
    else:
        desired = None
    group = read_group(metadata, spec["template"]["spec"]["containers"])
    pod_labels = (spec["template"].get("metadata") or {}).get("labels") or {}
    own_label = (metadata.get("labels") or {}).get(POD_GROUP_LABEL)
    needs_selector = kind == DEPLOYMENT and POD_GROUP_LABEL not in pod_labels
    rollout = _read_rollout(kind, spec, status) if is_observed else _NOT_SEEN
    # An owner copies its own annotations to each revision.
    if kind == REPLICA_SET and (owner or group == ""):
        override = None
    return Workload(
        kind=kind,
        namespace=sys.intern(metadata["namespace"]),
        name=metadata["name"],
        group=group,
        desired=desired,
        uid=metadata["uid"],
        owner=owner,
        override=override and override[:64],
        failure=_read_failure(kind, spec, status, is_observed) if desired else None,
        selector=_read_selector(spec["selector"]) if needs_selector else (),
        pod_labels=pod_labels if group == "" else None,
        generation=metadata["generation"],
        rollout=None if metadata.get("deletionTimestamp") else rollout,
        labels_its_pods=pod_labels.get(POD_GROUP_LABEL) == own_label,
    )


def _made_and_wanted(kind: str, spec: Json, status: Json) -> tuple[int, int]:
    if kind == "DaemonSet":
        return status.get("currentNumberScheduled", 0), status["desiredNumberScheduled"]
    return status.get("replicas", 0), spec["replicas"]


def _read_rollout(kind: str, spec: Json, status: Json) -> str | None:
    """Pods need not be Ready: a new version may wait for the migration that a gate guards."""
    made, wanted = _made_and_wanted(kind, spec, status)
    updated = "updatedNumberScheduled" if kind == "DaemonSet" else "updatedReplicas"
    new = made if kind == REPLICA_SET else status.get(updated, 0)
    if new < wanted:
        done = "created" if kind == REPLICA_SET else "updated"
        return f"has not finished its rollout: it has {done} {new} of {plural(wanted, 'pod')}"
    if made > new:
        return f"has not finished its rollout: it still has {plural(made - new, 'old pod')}"
    return None


def _read_selector(selector: Json) -> tuple[SelectorTerm, ...]:
    labels, expressions = selector.get("matchLabels") or {}, selector.get("matchExpressions") or ()
    return (
        *(SelectorTerm(key, "In", (value,)) for key, value in labels.items()),
        *(
            SelectorTerm(each["key"], each["operator"], tuple(each.get("values") or ()))
            for each in expressions
        ),
    )


def _read_failure(kind: str, spec: Json, status: Json, is_observed: bool) -> Failure | None:
    for each in status.get("conditions") or ():
        if (each["type"], each["status"]) == ("ReplicaFailure", "True"):
            return Failure(read_message(each), read_time(each.get("lastTransitionTime")))
    if kind in (DEPLOYMENT, REPLICA_SET):
        return None
    # The other two kinds give the cause only in an Event.
    made, wanted = _made_and_wanted(kind, spec, status)
    in_order = kind == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel"
    if in_order and status.get("availableReplicas", 0) < made:
        return None  # It waits for an earlier pod.
    if is_observed and made < wanted:
        return Failure(f"it has created {made} of {wanted} pods; its Events say why")
    return None


def read_owner(metadata: Json) -> Owner | None:
    for each in metadata.get("ownerReferences") or ():
        if each.get("controller"):
            return Owner(sys.intern(each["kind"][:64]), sys.intern(each["name"][:253]))
    return None


def read_message(source: Json) -> str:
    """A long one loses its middle, because Kubernetes puts the cause last."""
    text, half = str(source.get("message") or "").strip(), (_LONGEST_MESSAGE - len("...")) // 2
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]}...{text[-half:]}"


def read_group(metadata: Json, containers: list[Json]) -> str | None:
    label = (metadata.get("labels") or {}).get(POD_GROUP_LABEL, "")
    group = group_of_pods(label, metadata["namespace"], containers)
    return group and sys.intern(group[:253])


def group_key(
    namespace: str, group: str | None, deployment: str, scope: Scope, own_pod: Pod | None
) -> GroupKey | None:
    """If the settings hide the group, we know it only for our own Deployment."""
    if group is not None:
        return GroupKey(namespace, group) if group else None
    if own_pod and (namespace, deployment) == (own_pod.namespace, deployment_of(own_pod.name)):
        return scope.named[0] if deployment else None
    return None


def deployment_of(pod_name: str) -> str:
    """Empty if this is not the name of a Deployment's pod."""
    return pod_name[: suffix.start()] if (suffix := _POD_SUFFIX.search(pod_name)) else ""


def group_of_pods(label: str, namespace: str, containers: list[Json]) -> str | None:
    """The group in the workload's namespace that its pods join. None if it does not show that."""
    ours = next((each for each in containers if each["name"] == _CONTAINER), None)
    if label != DEFAULT_GROUP or ours is None:
        return label
    group, leases_in = _setting(ours, "group"), _setting(ours, "namespace", "-n")
    if group is None or leases_in not in (None, "", namespace):
        return None
    return group or label


def _setting(container: Json, name: str, *short_flags: str) -> str | None:
    """Empty if it is not set. None if the value comes from somewhere else, such as a ConfigMap."""
    value = None if container.get("envFrom") else ""
    for variable in container.get("env") or ():
        if variable["name"] == f"LEASE_IDENTITY_{name.upper()}":
            value = None if variable.get("valueFrom") else variable.get("value", "")
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    for flag, argument in pairwise(part for word in words for part in word.split("=", 1)):
        if flag in (f"--{name}", *short_flags):
            value = argument
    return None if value is None or "$(" in value else value.strip()
