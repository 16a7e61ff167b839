"""The workloads that have our label, and the expected counts that follow from them."""

import math
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from lease_identity.lease.lease import Json
from lease_identity.lease.naming import DEFAULT_GROUP, POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.runtime import timing
from lease_identity.view.rules.scope import GroupKey, Scope

KINDS = ("Deployment", "StatefulSet", "DaemonSet")

# Kubernetes names the pods of a Deployment NAME-HASH-RANDOM, with these characters.
_POD_SUFFIX = "-[bcdfghjklmnpqrstvwxz2456789]{1,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"

_CONTAINER = "lease-identity"


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    group: str | None  # None if only its own pods can tell.
    desired: int | None  # None while it is not known.


def read_workload(kind: str, body: Json) -> Workload:
    metadata, spec = body["metadata"], body["spec"]
    label = (metadata.get("labels") or {}).get(POD_GROUP_LABEL, "")
    group = group_of_pods(label, metadata["namespace"], spec["template"]["spec"]["containers"])
    desired: int | None
    if metadata.get("deletionTimestamp"):
        desired = 0
    elif kind != "DaemonSet":
        desired = int(spec["replicas"])
    else:  # The status says 0 until the controller has looked at the nodes.
        status = body.get("status") or {}
        is_current = status.get("observedGeneration") == metadata["generation"]
        desired = int(status["desiredNumberScheduled"]) if is_current else None
    return Workload(kind, metadata["namespace"], metadata["name"], group, desired)


def group_of(workload: Workload, scope: Scope, own_pod: Pod | None) -> GroupKey | None:
    if workload.group is not None:
        return GroupKey(workload.namespace, workload.group) if workload.group else None
    if (
        own_pod is not None
        and (workload.kind, workload.namespace) == ("Deployment", own_pod.namespace)
        and re.fullmatch(re.escape(workload.name) + _POD_SUFFIX, own_pod.name)
    ):
        return scope.named[0]
    return None


class WorkloadStore:
    def __init__(self, scope: Scope, own_pod: Pod | None = None) -> None:
        # None if the count of one of the group's workloads is not known.
        self.desired: Mapping[GroupKey, int | None] = {}
        self._scope = scope
        self._own_pod = own_pod
        self._workloads: dict[str, dict[tuple[str, str], Workload]] = {kind: {} for kind in KINDS}
        self._as_of = dict.fromkeys(KINDS, -math.inf)

    def is_current(self, now: float) -> bool:
        """A sum needs every kind, even if the group seems to have only one."""
        age = now - min(self._as_of.values())
        return age <= max(timing.WORKLOADS_CURRENT * self._scope.renew_interval, 2.0)

    def expected(self, group: GroupKey, now: float) -> int | None:
        return self.desired.get(group) if self.is_current(now) else None

    def replace(self, kind: str, workloads: Iterable[Workload]) -> None:
        self._workloads[kind] = {(each.namespace, each.name): each for each in workloads}
        self._add_up()

    def put(self, workload: Workload) -> None:
        known, key = self._workloads[workload.kind], (workload.namespace, workload.name)
        if known.get(key) != workload:  # Most events are only a new status.
            known[key] = workload
            self._add_up()

    def remove(self, kind: str, namespace: str, name: str) -> None:
        if self._workloads[kind].pop((namespace, name), None):
            self._add_up()

    def confirm(self, kind: str, as_of: float) -> None:
        """Every change of this kind up to that moment has been applied."""
        self._as_of[kind] = as_of

    def _add_up(self) -> None:
        sums: dict[GroupKey, int | None] = {}
        for workloads in self._workloads.values():
            for each in workloads.values():
                if key := group_of(each, self._scope, self._own_pod):
                    so_far = sums.get(key, 0)
                    unknown = so_far is None or each.desired is None
                    sums[key] = None if unknown else (so_far or 0) + (each.desired or 0)
        self.desired = sums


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
