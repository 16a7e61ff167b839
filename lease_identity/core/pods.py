"""Reading a pod: what its kubelet reports about it, and about the runs of its containers."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from lease_identity.core.lease import LONGEST_TEXT, read_time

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
