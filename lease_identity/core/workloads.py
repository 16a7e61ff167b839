"""The workloads that have our label, and the expected counts that follow from them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lease_identity.core import timing
from lease_identity.core.profile import Pod
from lease_identity.core.scope import GroupKey, Scope

KINDS = ("Deployment", "StatefulSet", "DaemonSet")

# Kubernetes names the pods of a Deployment NAME-HASH-RANDOM, with these characters.
_POD_SUFFIX = "-[bcdfghjklmnpqrstvwxz2456789]{1,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str
    group: str | None  # None if only its own pods can tell.
    desired: int | None  # None while it is not known.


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

    def remove(self, workload: Workload) -> None:
        if self._workloads[workload.kind].pop((workload.namespace, workload.name), None):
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
