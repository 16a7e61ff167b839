"""How many pods the controllers of a group want, or why that cannot be known."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import EXPECTED_ANNOTATION, POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.rules.status import ObservedPod
from lease_identity.pods.rules.store import ObjectStore
from lease_identity.pods.rules.workloads import (
    DEPLOYMENT,
    KINDS,
    LABELLED_KINDS,
    REPLICA_SET,
    Owner,
    Workload,
    group_key,
)
from lease_identity.pods.settings import AUTO, Expected, parse_expected
from lease_identity.runtime.text import printable, quoted
from lease_identity.view.rules.scope import GroupKey, Scope

_SHARE_OF_LIMITS = 1 / 4


class NoExpected(NamedTuple):
    why: str
    has_workload: bool = True  # Then there is a count, but we cannot tell it.


class UnlabelledReplicaSets(ObjectStore[Workload]):
    """Those that no Deployment made. They belong to a group only through a selector."""

    def __init__(self) -> None:
        super().__init__(lambda each: GroupKey(each.namespace, ""), _SHARE_OF_LIMITS)
        self._by_label: dict[tuple[str, str, str], list[Workload]] = {}
        self._indexed_revision = self.revision

    def selected_by(self, deployment: Workload) -> Iterator[Workload]:
        if self._indexed_revision != self.revision:
            self._by_label, self._indexed_revision = {}, self.revision
            for each in self.objects.values():
                for key, value in (each.pod_labels or {}).items():
                    self._by_label.setdefault((each.namespace, key, value), []).append(each)
        namespace, selector = deployment.namespace, deployment.selector
        candidates = [self.of(GroupKey(namespace, ""))]
        for key, operator, values in selector:
            if operator == "In" and len(values) == 1:
                candidates.append(self._by_label.get((namespace, key, values[0]), []))
        for each in min(candidates, key=len):
            if all(part.matches(each.pod_labels or {}) for part in selector):
                yield each


class WorkloadStores:
    def __init__(self, scope: Scope, own_pod: Pod | None = None) -> None:
        def group_of(each: Workload) -> GroupKey | None:
            if each.kind == REPLICA_SET and each.owner and not each.desired:
                return None  # An old revision.
            deployment = each.name if each.kind == DEPLOYMENT else ""
            return group_key(each.namespace, each.group, deployment, scope, own_pod)

        self.kinds = {kind: ObjectStore(group_of, _SHARE_OF_LIMITS) for kind in KINDS}
        self.unlabelled = UnlabelledReplicaSets()
        self._has_templates = False
        self._checked_revision = 0  # Of the Deployments.

    @property
    def has_overflowed(self) -> bool:
        return any(each.overflowed for each in (*self.kinds.values(), self.unlabelled))

    def labelled_groups(self) -> set[GroupKey]:
        return {key for kind in LABELLED_KINDS for key in self.kinds[kind].groups}

    def has_workload(self, group: GroupKey) -> bool:
        """A Deployment that lacks the label has not asked for a count. It may have many members."""
        return any(not each.is_of_deployment for each in self.of(group))

    def counts_replica_sets(self) -> bool:
        groups = self.kinds[REPLICA_SET].groups
        return any(each.kind == REPLICA_SET for group in groups for each in self.of(group))

    def templates(self, group: GroupKey) -> list[Workload]:
        """The Deployments at 0 whose pods another controller may run without our label."""
        return [*filter(_may_be_template, self.kinds[DEPLOYMENT].of(group))]

    def has_templates(self) -> bool:
        store = self.kinds[DEPLOYMENT]
        if self._checked_revision != store.revision:
            self._checked_revision = store.revision
            self._has_templates = any(map(self.templates, store.groups))
        return self._has_templates

    def doubt_of_zero(self, group: GroupKey, leases: Iterable[Lease]) -> NoExpected | None:
        """If a controller also changes the pods' other labels, only the Leases show its pods."""
        for workload in self.templates(group):
            for lease in leases:
                if (pod := lease.profile.pod) and not lease.stopped_cleanly:
                    return NoExpected(
                        f"{workload} wants 0 pods, but {pod.name} has not stopped cleanly; "
                        f"add the label {POD_GROUP_LABEL} to the pod template"
                    )
        return None

    def of(self, group: GroupKey) -> Iterator[Workload]:
        """Each pod belongs to at most one of them."""
        for store in self.kinds.values():
            for each in store.of(group):
                if not (each.is_of_deployment and self._has(group.namespace, each.owner)):
                    yield each
        selected = chain.from_iterable(map(self.unlabelled.selected_by, self.templates(group)))
        yield from {each.uid: each for each in selected}.values()

    def expected(
        self, group: GroupKey, pods: Iterable[ObservedPod], *, may_hide_zero: bool = False
    ) -> Expected | NoExpected:
        """With `may_hide_zero`, the ReplicaSets cannot be read."""
        workloads = [*self.of(group)]
        strays = [pod for pod in pods if self._is_stray(pod)]
        static = sum(pod.alias is not None for pod in strays)
        if not static and all(each.is_of_deployment for each in workloads):
            kinds = f"no Deployment, StatefulSet or DaemonSet in the namespace {group.namespace}"
            return NoExpected(f"{kinds} has the label {POD_GROUP_LABEL}={group.name}", False)
        # Such a workload only stands for pods that another controller runs.
        if any(_override(each) and each.desired == 0 for each in workloads):
            workloads = [each for each in workloads if each.kind != REPLICA_SET or not each.owner]
            strays, static, may_hide_zero = [], 0, False

        least = most = static
        for workload in workloads:
            if isinstance(count := _desired(workload, may_hide_zero), NoExpected):
                return count
            least, most = least + count.least, most + count.most
        for pod in strays:
            if pod.owner and pod.owner.kind == "Job":  # It may be a member for a while.
                most += 1
            elif pod.alias is None and (pod.owner or not least):
                owner = printable(str(pod.owner or "no controller"))
                return NoExpected(
                    f"the pod {pod.name} is run by {owner}, not by a workload with the label "
                    f"{POD_GROUP_LABEL}; label its workload, or put the annotation "
                    f"{EXPECTED_ANNOTATION} on a labelled Deployment with 0 replicas"
                )
        return Expected(least, most)

    def _is_stray(self, pod: ObservedPod) -> bool:
        """Whether it is wanted, but not by a workload that we know."""
        if pod.finished or pod.is_leaving or self._has(pod.namespace, owner := pod.owner):
            return False
        if owner is None or owner.kind != REPLICA_SET:
            return True
        return not self._has(pod.namespace, owner.deployment)

    def _has(self, namespace: str, owner: Owner | None) -> bool:
        store = self.kinds.get(owner.kind) if owner else None
        return bool(owner and store and store.named(namespace, owner.name))


def _may_be_template(deployment: Workload) -> bool:
    return deployment.desired == 0 and bool(deployment.selector) and not _override(deployment)


def _override(workload: Workload) -> str:
    text = (workload.override or "").strip()
    return "" if text.lower() == AUTO else text


def _desired(workload: Workload, may_hide_zero: bool) -> Expected | NoExpected:
    if text := _override(workload):
        count = parse_expected(text)
        if count and count.least <= count.most:
            return count
        return NoExpected(
            f"the annotation {EXPECTED_ANNOTATION} of {workload} is {quoted(text)}; "
            "use a number, or a range such as 2-10"
        )
    if workload.desired is None:
        return NoExpected(f"{workload} does not say yet how many pods it wants")
    if may_hide_zero and workload.kind == DEPLOYMENT and not workload.desired:
        return NoExpected(
            f"{workload} wants 0 pods, but another controller may run them; "
            "to tell, grant list and watch on replicasets"
        )
    return Expected(workload.desired, workload.desired)
