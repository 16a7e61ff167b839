"""Filling the views once, for the commands and functions that do not keep running."""

import asyncio
import contextlib

from lease_identity.kube.errors import ApiError
from lease_identity.lease.durations import format_duration
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Manager
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.room import describe_lease_limits
from lease_identity.view.rules.snapshot import Current, NotCurrent
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View


class NoCount(ApiError):
    """The API answered, but its answer gives no count that we can trust."""


def as_listed(view: View) -> Current:
    """At the moment of the last update. The time since then makes it no less true."""
    snapshot = view.snapshot(view.store.progress.as_of)
    if isinstance(snapshot, NotCurrent):
        raise NoCount(str(snapshot))
    return snapshot


async def list_until_sure(reflector: Reflector) -> None:
    """Fill the views, or raise `ApiError`. One LIST is enough, unless the clocks disagree.

    With all groups, some of them may still not be current.
    """
    await list_once(reflector)
    if (doubt := _doubt(views := reflector.views)) is None:
        return
    patience = timing.DOUBT * views.scope.renew_interval
    waited = format_duration(patience)
    line = "the clocks disagree: %s; watching for up to %s to see who renews"
    log.warning(line, doubt, waited, extra={"event": "clocks_disagree"})
    await _watch_while_in_doubt(reflector, patience)
    if any(view.not_current_reason(monotonic()) for view in views):
        await list_once(reflector)  # Only a LIST proves that a holder was silent.
    for view in views.named:
        if view.doubt is not None:
            raise NoCount(
                f"the clocks disagree ({view.doubt}), and a member that may be live did not renew "
                f"within {waited}; check the clocks of this machine, the apiservers and any proxy"
            )
        as_listed(view)


async def list_once(reflector: Reflector) -> None:
    """Raises `ApiError` also if a named group has too many Leases. Ages may be in doubt."""
    try:
        await reflector.list_once()
    finally:
        await reflector.close()
    if any(view.store.overflowed for view in reflector.views.named):
        raise NoCount(f"{NotCurrentReason.PARTIAL}, with {describe_lease_limits()}")


def _doubt(views: GroupViews) -> str | None:
    return next((view.doubt for view in views if view.doubt is not None), None)


async def _watch_while_in_doubt(reflector: Reflector, seconds: float) -> None:
    changes = reflector.changes(reflector.views)
    async with Manager([reflector]) as manager:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while _doubt(reflector.views) is not None:
                    await manager.guard(anext(changes))
