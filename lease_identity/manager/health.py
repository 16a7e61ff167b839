"""Liveness and readiness, each as a list of problems. An empty list means healthy."""

from collections.abc import Iterable

from lease_identity.core import timing
from lease_identity.core.durations import format_age
from lease_identity.kube.clock import monotonic
from lease_identity.manager.runnable import Runnable

_STUCK_GRACE = 120.0


def why_not_live(runnables: Iterable[Runnable]) -> list[str]:
    """This never depends on the API, because a restart does not fix an outage."""
    now = monotonic()
    return [
        f"the {each.name} loop has made no progress for {format_age(now - each.alive_at)}"
        for each in runnables
        if now - each.alive_at > timing.STUCK * each.interval + _STUCK_GRACE
    ]


def why_not_ready(runnables: Iterable[Runnable]) -> list[str]:
    return [problem for each in runnables for problem in each.why_not_ready()]
