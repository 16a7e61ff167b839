"""Pods: what their kubelets report, and until when those reports can be trusted."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lease_identity.lease.lease import LONGEST_TEXT, read_time
from lease_identity.lease.profile import Pod
from lease_identity.runtime import timing

_MOST_CONDITIONS = 16
# The kubelet has lost the container, and invents a termination for it.
_NOT_KNOWN = "ContainerStatusUnknown"


class Condition(NamedTuple):
    type: str
    status: str
    reason: str | None
    last_transition_time: str | None


class PodStatus(NamedTuple):
    """What the members API adds to a member's pod."""

    node: str | None
    ips: tuple[str, ...]
    conditions: tuple[Condition, ...]
    deletion_time: str | None


class Termination(NamedTuple):
    """One finished run of a container. Times are by the node's clock, rounded down to seconds."""

    started: float
    finished: float
    reason: str
    exit_code: int


class Container(NamedTuple):
    terminations: tuple[Termination, ...]  # The kubelet keeps at most two. The latest is last.
    running_since: float | None
    terminated: bool
    backing_off: bool  # The kubelet waits before it starts the container again.

    def was_running_at(self, moment: float) -> bool:
        """Whether the run that is going on now may already have started at that moment."""
        return self.running_since is not None and self.running_since <= moment


class ObservedPod(NamedTuple):
    uid: str
    status: PodStatus
    containers: Mapping[str, Container]
    finished: bool  # No container runs, and none will start again.

    @property
    def has_terminations(self) -> bool:
        return any(container.terminations for container in self.containers.values())


def read_pod(body: Mapping[str, Any]) -> ObservedPod:
    metadata, status = body["metadata"], body.get("status") or {}
    kinds = "initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"
    containers = {
        sys.intern(each["name"]): _read_container(each)
        for kind in kinds
        for each in status.get(kind) or ()
    }
    return ObservedPod(
        uid=metadata["uid"],
        status=PodStatus(
            node=(body.get("spec") or {}).get("nodeName"),
            ips=tuple(each["ip"] for each in status.get("podIPs") or ()),
            conditions=tuple(
                map(_read_condition, (status.get("conditions") or ())[:_MOST_CONDITIONS])
            ),
            deletion_time=metadata.get("deletionTimestamp"),
        ),
        containers=containers,
        # The phase is not enough: the control plane also fails the pods of a node that it has lost.
        finished=status.get("phase") in ("Succeeded", "Failed")
        and all(each.running_since is None for each in containers.values()),
    )


def _read_condition(condition: Mapping[str, Any]) -> Condition:
    kind, status, reason = (
        sys.intern((condition.get(key) or "")[:LONGEST_TEXT])
        for key in ("type", "status", "reason")
    )
    return Condition(kind, status, reason or None, condition.get("lastTransitionTime"))


def _read_container(status: Mapping[str, Any]) -> Container:
    state, last_state = status.get("state") or {}, status.get("lastState") or {}
    runs = [_read_termination(each.get("terminated") or {}) for each in (last_state, state)]
    running = state.get("running")
    return Container(
        terminations=tuple(filter(None, runs)),
        running_since=None if running is None else read_time(running.get("startedAt")) or 0,
        terminated=runs[-1] is not None,
        backing_off=(state.get("waiting") or {}).get("reason") == "CrashLoopBackOff",
    )


def _read_termination(terminated: Mapping[str, Any]) -> Termination | None:
    started, finished = (read_time(terminated.get(key)) for key in ("startedAt", "finishedAt"))
    exit_code = terminated.get("exitCode", 0)
    reason = terminated.get("reason") or ("Error" if exit_code else "Completed")
    # A container that could not start has the start time 1970.
    if not started or not finished or reason == _NOT_KNOWN:
        return None
    return Termination(started, finished, reason[:LONGEST_TEXT], exit_code)


@dataclass
class _Watched:
    statuses: dict[str, PodStatus] = field(default_factory=dict)
    until: float = -math.inf


class PodStore:
    """Pods are known by their uid, because a new pod may have the name of an old one."""

    def __init__(self, interval: float) -> None:
        # The pods that can prove a down note. A termination stays true without a watch.
        self.terminated: dict[str, ObservedPod] = {}
        self.revision = 0
        self._interval = interval
        self._latest, self._earlier = _Watched(), _Watched()
        self._gone_at: dict[str, float] = {}

    def status(self, pod: Pod | None, now: float) -> PodStatus | None:
        for watched in (self._latest, self._earlier):
            if pod is not None and pod.uid in watched.statuses:
                return watched.statuses[pod.uid] if now <= watched.until else None
        return None

    def shown(self, now: float) -> object:
        """This changes whenever a result of `status` may have changed."""
        return self.revision, now <= self._latest.until, now <= self._earlier.until

    def put(self, pod: ObservedPod) -> None:
        self._latest.statuses[pod.uid] = pod.status
        self._earlier.statuses.pop(pod.uid, None)
        self._gone_at.pop(pod.uid, None)
        if pod.has_terminations:
            self.terminated[pod.uid] = pod
        self.revision += 1

    def remove(self, pod: ObservedPod, now: float) -> None:
        """`pod` is its last version. A deletion alone proves nothing about its processes."""
        self.put(pod)
        del self._latest.statuses[pod.uid]
        if pod.uid in self.terminated:
            self._gone_at[pod.uid] = now

    def listed(self, now: float) -> None:
        """A LIST has begun, and will report each pod that still exists."""
        self._earlier, self._latest = self._latest, _Watched()
        self._gone_at = dict.fromkeys(self.terminated, now) | self._gone_at
        self.revision += 1
        self.watching(now, 0)

    def watching(self, now: float, seconds: float) -> None:
        """A watch has opened, and the server will end it after this many seconds."""
        self._latest.until = now + seconds + timing.POD_WATCH_GRACE * self._interval
        oldest = now - timing.GONE_POD_KEPT * self._interval
        for uid in [uid for uid, gone_at in self._gone_at.items() if gone_at < oldest]:
            del self._gone_at[uid], self.terminated[uid]

    def interrupted(self) -> None:
        self._latest.until = self._earlier.until = -math.inf
