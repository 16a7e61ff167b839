"""Which pods of a group have no live Lease, and the most useful reason that each one gives."""

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lease_identity.lease import down_note
from lease_identity.lease.lease import Lease, read_time
from lease_identity.lease.naming import seen_from
from lease_identity.pods.rules.status import Container, ObservedPod
from lease_identity.pods.rules.workloads import Workload
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import ObservedLease, State

STUCK_SECONDS = 15 * 60  # As in the alert LeaseIdentityRolloutStuck.
_STABLE_SECONDS = 600  # After a run this long, the kubelet forgets a container's crashes.


class Reason(enum.StrEnum):
    """If several apply, the first is given."""

    NODE_LOST = "NodeLost"
    EVICTED = "Evicted"
    TERMINATING = "Terminating"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE = "ImagePullBackOff"
    CREATE_CONTAINER = "CreateContainerError"
    REFUSED = "Refused"
    OOM_KILLED = "OOMKilled"
    CRASH_LOOP = "CrashLoopBackOff"
    STARTING = "Starting"
    NO_LEASE = "NoLease"
    FAILED_CREATE = "FailedCreate"  # Of a workload.


_ORDER = tuple(Reason)
_CRASHES = (Reason.CRASH_LOOP, Reason.OOM_KILLED, Reason.REFUSED)
_IN_EVERY_ROLLOUT = (Reason.STARTING, Reason.TERMINATING)


@dataclass(frozen=True, slots=True)
class MissingPod:
    pod: str  # NAME; NAMESPACE/NAME in another namespace; KIND/NAME for a workload.
    node: str | None
    reason: Reason
    message: str
    since_seconds: float | None = field(compare=False)
    stuck: bool


class Matching(NamedTuple):
    """The members of a group, joined to their pods."""

    live: int
    live_pods: int  # Live members in the same pod count once.
    present: set[str]  # The uids of the pods that have a live member.
    last_members: dict[str, ObservedLease]  # By the pod's uid, among those that are not live.
    has_unplaced: bool  # A live member may be in any pod.


def match(
    group: Current, pod_of: Callable[[Lease], ObservedPod | None], *, needs_server: bool = True
) -> Matching:
    """With `needs_server`, a live sidecar counts only while its server may run."""
    live, places, present, has_unplaced = 0, set[object](), set[str](), False
    last: dict[str, ObservedLease] = {}
    without_server = set()
    for observed in group.leases.values():
        lease = observed.lease
        pod, named = pod_of(lease), lease.profile.pod
        if observed.state(group.as_of) is not State.LIVE:
            if pod and (pod.uid not in last or last[pod.uid].renewal.at < observed.renewal.at):
                last[pod.uid] = observed
            continue
        if needs_server and pod and _lacks_server(lease, pod):
            without_server.add(pod.uid)
            continue
        live += 1
        place = named or pod
        places.add((place.namespace, place.name) if place else lease.name)
        if pod is not None:
            present.add(pod.uid)
        elif named is None or named.uid is None:  # A uid rules out every other pod.
            has_unplaced = True
    # An older Lease of such a pod does not say since when, or why, its server is down.
    last = {uid: each for uid, each in last.items() if uid not in without_server}
    return Matching(live, len(places), present, last, has_unplaced)


def _lacks_server(lease: Lease, pod: ObservedPod) -> bool:
    """A sidecar with no probe renews before its server starts, and after it has crashed."""
    server = pod.containers.get(lease.profile.server_container or "")
    return server is not None and server.running_since is None and not pod.node_lost


def missing_pods(
    namespace: str,
    matching: Matching,
    pods: Iterable[ObservedPod],
    workloads: Iterable[Workload],
    now: float,
    time: float,
) -> list[MissingPod]:
    """Faults come first, and then the oldest. `time` is the moment `now` on the server's clock."""
    missing, owners = [], set()
    for pod in pods:
        if pod.finished or pod.uid in matching.present:
            continue
        if matching.has_unplaced and _is_ready(pod):
            continue
        last = matching.last_members.get(pod.uid)
        reason, message = why_missing(pod, last, time)
        since = _age(_missing_since(pod, reason, time), time)
        stuck = (since or 0) >= STUCK_SECONDS
        if last is not None and last.valid:
            since = max(0.0, now - last.renewal.at)
            stuck = since >= STUCK_SECONDS or (stuck and _has_always_crashed(pod, time))
        elif reason is Reason.NO_LEASE:
            since = None  # It may have released a Lease just now, and that leaves no trace.
        name = seen_from(namespace, pod.namespace, pod.name)
        missing.append(MissingPod(name, pod.status.node, reason, message, since, stuck))
        owners.add(pod.owner)
    for workload in workloads:
        # Without a condition, a missing pod of its own is the likely reason why it waits.
        if (failure := workload.failure) and (
            failure.since or (workload.kind, workload.name) not in owners
        ):
            since = _age(failure.since, time)
            stuck = (since or 0) >= STUCK_SECONDS
            missing.append(
                MissingPod(str(workload), None, Reason.FAILED_CREATE, failure.message, since, stuck)
            )
    return sorted(missing, key=_urgency)


def why_missing(pod: ObservedPod, last: ObservedLease | None, time: float) -> tuple[Reason, str]:
    """`last` is its latest member."""
    return min(_reasons(pod, last, time), key=lambda each: _ORDER.index(each[0]))


def _urgency(each: MissingPod) -> tuple[bool, float, str]:
    is_normal = each.reason in _IN_EVERY_ROLLOUT and not each.stuck
    seconds = each.since_seconds or (STUCK_SECONDS if each.stuck else 0)
    return is_normal, -round(seconds), each.pod


def _is_ready(pod: ObservedPod) -> bool:
    return (ready := pod.condition("Ready")) is not None and ready.status == "True"


def _reasons(
    pod: ObservedPod, last: ObservedLease | None, time: float
) -> Iterator[tuple[Reason, str]]:
    if pod.node_lost:
        yield Reason.NODE_LOST, f"the node {pod.status.node} does not report"
    if pod.cause and pod.cause.reason in (down_note.EVICTED, down_note.PREEMPTED):
        yield Reason.EVICTED, pod.cause.message
    if pod.is_leaving:
        yield Reason.TERMINATING, "the pod is being deleted"
    if pod.unschedulable is not None:
        yield Reason.UNSCHEDULABLE, pod.unschedulable
    for name, container in pod.containers.items():
        if not container.is_debugger and (found := _of_container(container, time)):
            yield found[0], f"container {name}: {found[1]}"
    if last is not None and last.lease.down and not last.lease.ended:
        yield Reason.NO_LEASE, f"its Lease has the note {last.lease.down}"
    elif last is not None and not last.lease.ended:
        yield Reason.NO_LEASE, "its Lease is not being renewed"
    elif _is_ready(pod):
        ready_at = (ready := pod.condition("Ready")) and ready.last_transition_time
        state = f"has been Ready since {ready_at}" if ready_at else "is Ready"
        yield Reason.NO_LEASE, f"the pod {state}, but no live Lease names it"
    else:
        yield Reason.STARTING, "the pod is not Ready yet"


def _of_container(container: Container, time: float) -> tuple[Reason, str] | None:
    waiting, last_exit = container.waiting, container.last_exit
    if waiting and any(word in waiting.reason for word in ("Image", "Registry", "Signature")):
        return Reason.IMAGE, waiting.message or waiting.reason
    if waiting and waiting.reason.endswith("Error"):
        return Reason.CREATE_CONTAINER, waiting.message or waiting.reason
    is_done = container.terminated and last_exit and not last_exit.code
    if is_done and (container.is_init or not container.restarts):
        return None
    since = container.running_since
    if last_exit is None or (since is not None and time - since > _STABLE_SECONDS):
        if container.backing_off and waiting:
            return Reason.CRASH_LOOP, waiting.message
        return (Reason.STARTING, waiting.message) if waiting and waiting.message else None
    # The same reason in each step of a crash loop: while it waits, runs, and has just exited.
    if container.refusal:
        return Reason.REFUSED, f"its last run was {container.refusal}"
    message = f"its last run ended with {last_exit}; restarts: {container.restarts}"
    if last_exit.reason == Reason.OOM_KILLED:
        return Reason.OOM_KILLED, message
    is_looping = container.backing_off or container.restarts + container.terminated > 1
    return Reason.CRASH_LOOP if is_looping else Reason.STARTING, message


def _missing_since(pod: ObservedPod, reason: Reason, time: float) -> float | None:
    """The latest sign that it was well. A pod whose Leases are gone may be missing for longer."""
    if reason in (Reason.TERMINATING, Reason.EVICTED) and pod.deletion_began:
        return pod.deletion_began
    if reason in _CRASHES and _has_always_crashed(pod, time):
        return pod.created  # With no readiness probe, it is Ready for a moment in each run.
    condition = pod.condition("Ready") or pod.condition("PodScheduled")
    return read_time(condition.last_transition_time if condition else None) or pod.created


def _has_always_crashed(pod: ObservedPod, time: float) -> bool:
    restarts = max((each.restarts for each in pod.containers.values()), default=0)
    return restarts > 1 and time - (pod.created or -math.inf) < restarts * _STABLE_SECONDS


def _age(since: float | None, time: float) -> float | None:
    return None if since is None else max(0.0, time - since)


def is_of_earlier_pod(lease: Lease, pod: ObservedPod) -> bool:
    """Without a uid, a Lease also matches a new pod that has the name of its own."""
    if lease.profile.pod and lease.profile.pod.uid:
        return False
    # When it got its holder, by the server's clock, which also dates the pod.
    joined, acquired = lease.created or 0, read_time(lease.acquire_time)
    if lease.transitions and acquired and lease.renewed and lease.stamp:
        joined = max(joined, lease.stamp + 1 - (lease.renewed - acquired))
    return joined < (pod.created or 0)


def server_tag(lease: Lease, pod: ObservedPod) -> str | None:
    """The tag of the image of the member's server."""
    profile = lease.profile
    if is_of_earlier_pod(lease, pod):
        return None
    if profile.server_container:
        return pod.image_tags.get(profile.server_container)
    name = profile.container if profile.container in pod.image_tags else pod.only_server
    return pod.image_tags.get(name or "")


def has_stopped(
    group: Current, missing: list[MissingPod] | None, pod_of: Callable[[Lease], ObservedPod | None]
) -> bool:
    """For a group with no workload and no live member: whether that is on purpose."""

    def was_removed(lease: Lease) -> bool:
        pod, is_known = pod_of(lease), lease.profile.pod is not None and missing is not None
        return lease.ended and is_known and (pod is None or pod.is_leaving)

    if any(each.reason is not Reason.TERMINATING for each in missing or ()):
        return False
    return all(
        each.lease.stopped_cleanly or was_removed(each.lease) for each in group.leases.values()
    )
