"""The pods and workloads that may run a group's members, and which of them its Leases prove.

A label is not enough to find them: teams label only a workload, or only its pods, or nothing, and
the pods of an older revision may lack the label. So a workload belongs to the group if it has the
label or runs one of the group's pods, and then all its pods belong to the group too.
"""

from collections.abc import Iterator, Set

from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import seen_from
from lease_identity.lease.profile import Pod
from lease_identity.lease.versions import parse_version
from lease_identity.pods.rules.expected import WorkloadStores
from lease_identity.pods.rules.missing import is_of_earlier_pod, match, server_tag, why_missing
from lease_identity.pods.rules.status import ObservedPod
from lease_identity.pods.rules.store import PodStore
from lease_identity.pods.rules.terminations import note_to_write
from lease_identity.pods.rules.workloads import REPLICA_SET, Owner, Workload
from lease_identity.runtime.text import printable
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import ObservedLease

MOST_OBJECTS = 50_000
_SHARE_OF_LIMITS = 4

_Key = tuple[str, Owner]  # With its namespace.


class Census:
    """The pods and the workloads that one check has listed."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.pods = PodStore(lambda _: None, scope.renew_interval, _SHARE_OF_LIMITS)
        self.workloads: dict[_Key, Workload] = {}
        self.counted = WorkloadStores(scope)  # Those that the expected count follows.
        self.hides_pods = False  # We may not list them.

    def __len__(self) -> int:
        return len(self.pods.objects) + len(self.workloads)

    @property
    def is_over_limit(self) -> bool:
        return len(self) > MOST_OBJECTS or bool(self.pods.overflowed) or self.counted.has_overflowed

    def add(self, item: ObservedPod | Workload) -> None:
        if isinstance(item, ObservedPod):
            self.pods.put(item)
            return
        self.workloads[_key_of(item)] = item
        if item.group != "":
            self.counted.kinds[item.kind].put(item)
        elif item.kind == REPLICA_SET and not item.is_of_deployment:
            self.counted.unlabelled.put(item)

    def top_of(self, item: ObservedPod | Workload) -> _Key | None:
        """Its workload. For a ReplicaSet and its pods, that is the owner of the ReplicaSet."""
        namespace, owner = item.namespace, item.owner
        if isinstance(item, Workload):
            return (namespace, owner) if item.kind == REPLICA_SET and owner else _key_of(item)
        # Static pods have their node as the owner, but they do not belong together.
        if owner is None or owner.kind == "Node":
            return None
        if workload := self.workloads.get((namespace, owner)):
            return self.top_of(workload)
        deployment = namespace, owner.deployment
        is_orphan = owner.kind == REPLICA_SET and deployment in self.workloads
        return deployment if is_orphan else (namespace, owner)


def _key_of(workload: Workload) -> _Key:
    return workload.namespace, Owner(workload.kind, workload.name)


class Lineup:
    def __init__(
        self, group: Current, census: Census, time: float, own_pod: Pod | None = None
    ) -> None:
        """`time` is the server's. `own_pod` runs the gate, and needs no Lease."""
        self._group, self._census, self._time = group, census, time
        self._leases = [each.lease for each in group.leases.values()]
        self._pod_of = {
            each.name: pod for each in self._leases if (pod := census.pods.pod_of(each))
        }
        self._pods, self._workloads = self._find_ours()
        by_name = {(pod.namespace, pod.name): pod for pod in self._pods}
        for lease in self._leases:  # A hostname also names a pod that lacks the label.
            pod = by_name.get((lease.namespace, lease.hostname))
            if pod and not lease.profile.pod:
                self._pod_of[lease.name] = pod
        own = by_name.get((own_pod.namespace, own_pod.name)) if own_pod else None
        # These pods need a Lease.
        self.may_run = [pod for pod in self._pods if not pod.finished and pod is not own]
        # A new server may be waiting for the migration that follows this gate.
        self._matching = match(group, lambda each: self._pod_of.get(each.name), needs_server=False)

    def _find_ours(self) -> tuple[list[ObservedPod], list[Workload]]:
        census, scope = self._census, self._census.scope
        name = scope.main_group.name
        pods, workloads = census.pods.objects, census.workloads.values()
        ours: list[ObservedPod | Workload] = [*self._pod_of.values()]
        # A selector may choose only some pods of a workload, so the others need no Lease.
        if scope.has_pods:
            ours += [each for each in pods.values() if each.group == name]
            ours += [each for each in workloads if each.group == name]
            for namespace in {each.namespace for each in workloads}:
                ours += census.counted.of(GroupKey(namespace, name))
        uids, tops = {each.uid for each in ours}, set(filter(None, map(census.top_of, ours)))
        return (
            [
                pod
                for pod in pods.values()
                if pod.uid in uids or (scope.has_pods and census.top_of(pod) in tops)
            ],
            [each for each in workloads if census.top_of(each) in tops],
        )

    @property
    def live_pods(self) -> int:
        return self._matching.live_pods

    @property
    def is_scaled_to_zero(self) -> bool:
        has_workload = any(not each.is_of_deployment for each in self._workloads)
        is_busy = any(each.rollout or not each.is_idle for each in self._workloads)
        return has_workload and not is_busy and not self.may_run

    def image_tag(self, lease: Lease) -> str | None:
        return server_tag(lease, pod) if (pod := self._pod_of.get(lease.name)) else None

    # What the next LISTs must cover

    def beyond_labels(self, gone: Set[Pod]) -> set[str]:
        """The namespaces in which a LIST by label may miss something. `gone` pods are known."""
        census, labels = self._census, (self._census.scope.main_group.name, None)
        items: list[ObservedPod | Workload] = [pod for pod in self._pods if not pod.finished]
        items += [each for each in self._workloads if each.desired or each.kind != REPLICA_SET]
        namespaces = {each.namespace for each in items if each.group not in labels}
        for item in items:
            top = census.top_of(item)
            if top is not None and top[1].kind != "Job":  # A Job has only one template.
                workload = census.workloads.get(top)
                if not (workload and workload.labels_its_pods):
                    namespaces.add(item.namespace)
        for lease in self._leases:
            if (named := lease.profile.pod) and named not in gone:
                pod = self._pod_of.get(lease.name)
                if pod is None or pod.group not in labels:
                    namespaces.add(named.namespace)
        return namespaces

    def generations(self) -> set[tuple[str, str, int]]:
        """Of the workloads that make revisions, each with its namespace and its uid."""
        tops = (each for each in self._workloads if each.kind != REPLICA_SET)
        return {(each.namespace, each.uid, each.generation) for each in tops}

    def gone_pods(self) -> set[Pod]:
        """A uid is never used again. The pod of a live member may be newer than our LIST."""
        pods = (each.lease.profile.pod for each in self._without_pod())
        return {pod for pod in pods if pod and pod.uid}

    def silent_without_pod(self, seconds: float | None) -> set[str]:
        """The names of those members that have been silent for this long."""
        if seconds is None:
            return set()
        since = self._group.as_of - seconds
        return {each.lease.name for each in self._without_pod() if each.renewal.at <= since}

    def _without_pod(self) -> Iterator[ObservedLease]:
        for each in self._group.leases.values():
            lease, is_silent = each.lease, self._group.as_of > each.live_until
            pod = self._pod_of.get(lease.name)
            if lease.profile.pod and is_silent and (pod is None or is_of_earlier_pod(lease, pod)):
                yield each

    # What blocks

    def contradiction(self, lease: Lease) -> str | None:
        """A program knows its own version. A sidecar only repeats what its manifest says."""
        pod, tag = self._pod_of.get(lease.name), self.image_tag(lease)
        if pod is None or not _is_sidecar(lease, pod):
            return None
        published, running = parse_version(lease.version), parse_version(tag)
        if published is None or running is None or published.fits(running):
            return None
        version = str(lease.version).strip()
        return f"publishes version={version}, but its server's image has the tag {tag}"

    def has_lost_its_pod(self, lease: Lease) -> bool:
        return lease.profile.pod is not None and lease.name not in self._pod_of

    def unproven_pods(self) -> list[str]:
        """Those for which no Lease speaks. A Lease that fails the conditions blocks by itself."""
        proven = {
            pod.uid
            for name, pod in self._pod_of.items()
            if self._speaks_for(self._group.leases[name], pod)
        }
        unproven = [pod for pod in self.may_run if pod.uid not in proven]
        lines = sorted(map(self._describe, unproven))
        if lines and self._matching.has_unplaced:
            lines.insert(0, "a live member names no pod; give it --pod, or use --leases-only")
        return lines

    def _speaks_for(self, observed: ObservedLease, pod: ObservedPod) -> bool:
        """After the end of a container, the kubelet may start it again, with any image."""
        note = note_to_write(observed, pod, self._group.as_of)  # There may be no collector.
        has_ended = observed.lease.ended or (note is not None and note.ended)
        return not (has_ended or is_of_earlier_pod(observed.lease, pod))

    def _describe(self, pod: ObservedPod) -> str:
        last = self._matching.last_members.get(pod.uid)
        reason, message = why_missing(pod, last, self._time)
        has_old = last is not None or pod.uid in self._matching.present
        lacks = "only the Lease of an earlier run" if has_old else "no Lease"
        why = printable(f"{reason}: {message}" if message else reason, 600)
        return f"pod {self._name_of(pod.namespace, pod.name)} has {lacks} ({why})"

    def unfinished_rollouts(self) -> list[str]:
        census, problems = self._census, dict[_Key | None, str]()
        running = [pod for pod in self._pods if not pod.finished]
        with_pods = {census.top_of(pod) for pod in running}
        with_pods |= {(pod.namespace, pod.owner) for pod in running if pod.owner}
        # Only a pod shows what a template runs. Pods that have no owner yet may be adopted.
        are_orphans = self.may_run and not any(pod.owner for pod in self.may_run)
        needs_pods = census.scope.has_pods and not (are_orphans or census.hides_pods)
        for each in sorted(self._workloads, key=lambda each: each.kind == REPLICA_SET):
            problem = each.rollout
            if needs_pods and each.desired and _key_of(each) not in with_pods:
                problem = problem or "owns no pod yet, and is about to start one"
            if problem:  # One line for a Deployment and its ReplicaSets.
                line = f"{self._name_of(each.namespace, str(each))} {problem}"
                problems.setdefault(census.top_of(each), line)
        return sorted(problems.values())

    def _name_of(self, namespace: str, name: str) -> str:
        return seen_from(self._census.scope.namespace, namespace, name)


def _is_sidecar(lease: Lease, pod: ObservedPod) -> bool:
    container = lease.profile.container
    if lease.profile.server_container:
        return True
    return container not in pod.image_tags if container else pod.has_sidecar
