"""Filling the views once, for the commands and functions that do not keep running."""

import asyncio
import contextlib

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.lease.durations import format_duration
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Manager
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import GroupViews, too_many_groups
from lease_identity.view.rules.store import MOST_LEASES_IN_GROUP
from lease_identity.view.rules.trust import NotCurrentReason

DEADLINE = 5.0  # With the start-up, a silent API is reported within 10 s.


class NotCurrent(ApiError):
    """The API answered, but its answer gives no count that we can trust."""


async def list_until_sure(cluster: Cluster, views: GroupViews, deadline: float) -> None:
    """Fill the views, or raise `ApiError`. One LIST is enough, unless the clocks disagree.

    With all groups, some of them may still not be current.
    """
    await list_once(cluster, views, deadline)
    if (doubt := _doubt(views)) is None:
        return
    patience = timing.DOUBT * views.scope.renew_interval
    waited = format_duration(patience)
    line = "the clocks disagree: %s; watching for up to %s to see who renews"
    log.warning(line, doubt, waited, extra={"event": "clocks_disagree"})
    await _watch_while_in_doubt(Reflector(cluster, views, deadline), patience)
    if any(view.not_current_reason(monotonic()) for view in views):
        await list_once(cluster, views, deadline)  # Only a LIST proves that a holder was silent.
    for view in views.named:
        if view.doubt is not None:
            raise NotCurrent(
                f"the clocks disagree ({view.doubt}), and a member that may be live did not renew "
                f"within {waited}; check the clocks of this machine, the apiservers and any proxy"
            )
        if (reason := view.not_current_reason(monotonic())) is not None:
            raise NotCurrent(reason)


async def list_once(cluster: Cluster, views: GroupViews, deadline: float) -> None:
    """Raises `ApiError` also if there are too many Leases or groups. Ages may be in doubt."""
    reflector = Reflector(cluster, views, deadline)
    try:
        await reflector.list_once()
    finally:
        await reflector.close()
    if any(view.store.overflowed for view in views.named):
        raise NotCurrent(f"{NotCurrentReason.PARTIAL}, which is {MOST_LEASES_IN_GROUP:,}")
    if views.groups_left_out:
        raise NotCurrent(too_many_groups())


def _doubt(views: GroupViews) -> str | None:
    return next((view.doubt for view in views if view.doubt is not None), None)


async def _watch_while_in_doubt(reflector: Reflector, seconds: float) -> None:
    changes = reflector.changes(None)
    async with Manager([reflector]) as manager:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while _doubt(reflector.views) is not None:
                    await manager.guard(anext(changes))
