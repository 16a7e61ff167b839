"""Liveness and readiness, each as the reasons against it: none means healthy."""

from lease_identity.core.durations import format_age
from lease_identity.core.renewals import HolderState
from lease_identity.kube.clock import monotonic
from lease_identity.loops.heartbeat import Heartbeat
from lease_identity.loops.parts import Parts

_STUCK_INTERVALS = 10
_STUCK_GRACE = 120.0


def why_not_live(parts: Parts) -> list[str]:
    """Never depends on the API, as a restart mends no outage. A loop that dies ends the process."""
    now = monotonic()
    return [
        f"the {loop.name} loop has not turned for {format_age(now - loop.turned_at)}"
        for loop in parts.loops
        if now - loop.turned_at > _STUCK_INTERVALS * parts.interval + _STUCK_GRACE
    ]


def why_not_ready(parts: Parts) -> list[str]:
    now = monotonic()
    reasons = []
    if parts.heartbeat is not None and not parts.heartbeat.renewals.on_time(now):
        reasons.append(f"our Lease is not on time: {_why_late(parts.heartbeat, parts)}")
    if (viewer := parts.viewer) is not None:
        for group, view in viewer.views.items():
            if (doubt := view.doubt(now)) is not None:
                error = viewer.cause_of(doubt)
                cause = f" ({error})" if error else ""
                reasons.append(f"the view of group {group} is not current: {doubt}{cause}")
    return reasons


def _why_late(heartbeat: Heartbeat, parts: Parts) -> str:
    state = heartbeat.renewals.state
    if state is HolderState.DISPLACED:
        return "displaced by another process with the same stable id"
    if state is HolderState.PAUSED and parts.prober is not None and parts.prober.problem:
        return f"paused while the probe fails ({parts.prober.problem})"
    if heartbeat.trouble.error is not None:
        return f"renewals are failing ({heartbeat.trouble.error})"
    return "it has not been written yet" if state is HolderState.STARTING else "a renewal is late"
