"""What `status` shows: a group read once or followed, and an explanation if it is empty."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from lease_identity.core import timing
from lease_identity.core.durations import format_duration
from lease_identity.core.group_views import GroupViews
from lease_identity.core.member import Member
from lease_identity.core.scope import Scope
from lease_identity.core.settings import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.core.text import printable
from lease_identity.core.view import NotCurrentReason, View
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.manager.manager import Manager
from lease_identity.manager.runnable import log, sleep_until
from lease_identity.watch.membership_log import NO_APISERVER_LEASES
from lease_identity.watch.reflector import Reflector

_DEADLINE = 5.0  # With the start-up, a silent API is reported within 10 s.
_HINT_DEADLINE = 1.0


@dataclass(frozen=True)
class Reading:
    """The members, or the reason why they are not known."""

    members: list[Member]
    not_current: str | None = None
    why_empty: str | None = None
    why_late: str | None = field(default=None, compare=False)  # This is not a change of members.


class NotCurrent(ApiError):
    """The API answered, but its answer gives no count that we can trust."""


async def list_once(cluster: Cluster, scope: Scope, deadline: float) -> View:
    """A whole view, or an `ApiError`. One LIST is enough, unless the clocks disagree."""
    views = GroupViews(scope)
    view = await _list(cluster, views, deadline)
    if (doubt := view.doubt) is None:
        return view
    patience = timing.DOUBT * scope.renew_interval
    waited = format_duration(patience)
    line = "the clocks disagree: %s; watching for up to %s to see who renews"
    log.warning(line, doubt, waited, extra={"event": "clocks_disagree"})
    await _watch_while_in_doubt(Reflector(cluster, views, deadline), patience)
    if view.not_current_reason(monotonic()) is not None:
        await _list(cluster, views, deadline)  # Only a LIST proves that a holder was silent.
    if view.doubt is not None:
        raise NotCurrent(
            f"the clocks disagree ({view.doubt}), and a member that may be live did not renew "
            f"within {waited}; check the clocks of this machine, the apiservers and any proxy"
        )
    if (reason := view.not_current_reason(monotonic())) is not None:
        raise NotCurrent(reason)
    return view


async def _list(cluster: Cluster, views: GroupViews, deadline: float) -> View:
    reflector = Reflector(cluster, views, deadline)
    try:
        await reflector.list_once()
    finally:
        await reflector.close()
    store = reflector.main_view.store
    if store.overflowed:
        raise NotCurrent(f"{NotCurrentReason.PARTIAL}, which is {store.limit:,}")
    return reflector.main_view


async def _watch_while_in_doubt(reflector: Reflector, seconds: float) -> None:
    view = reflector.main_view
    changes = reflector.changes(view)
    async with Manager([reflector]) as manager:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while view.doubt is not None:
                    await manager.guard(anext(changes))


async def read_once(cluster: Cluster, scope: Scope) -> Reading:
    """Raises `ApiError` if the members cannot be known."""
    return await _reading(cluster, scope, await list_once(cluster, scope, _DEADLINE))


async def _reading(cluster: Cluster, scope: Scope, view: View) -> Reading:
    members = view.members()
    return Reading(members, why_empty=None if members else await _why_empty(cluster, scope))


async def follow(
    cluster: Cluster, scope: Scope, tick: float | None = None
) -> AsyncGenerator[Reading, None]:
    """Yield a reading at first, then whenever it may have changed, or else at every `tick`.

    Only the first can raise `ApiError`: a later outage is a reading that is not current.
    """
    why_empty, view = None, await _list(cluster, GroupViews(scope), _DEADLINE)
    if view.doubt is None:  # Otherwise the loop says so.
        yield (first := await _reading(cluster, scope, view))
        why_empty = first.why_empty
    reflector = Reflector(cluster, GroupViews(scope))
    view = reflector.main_view
    changes = reflector.changes(view, also=lambda: _why_late(reflector))
    async with Manager([reflector]) as manager:
        await manager.guard(reflector.listed.wait(monotonic() + _DEADLINE))
        while True:
            await manager.guard(sleep_until(monotonic() + tick) if tick else anext(changes))
            if (reason := view.not_current_reason(monotonic())) is not None:
                yield Reading([], _why_not_current(reflector, reason))
            elif view.store.leases:
                why_empty = None
                yield Reading(_members_now(view), why_late=_why_late(reflector))
            else:
                why_empty = why_empty or await _why_empty(cluster, scope)
                yield Reading([], why_empty=why_empty, why_late=_why_late(reflector))


def _why_not_current(reflector: Reflector, reason: NotCurrentReason) -> str:
    cause = reflector.cause_of(reflector.main_view, reason)
    if isinstance(cause, ApiError):
        return f"cannot list the Leases: {cause}"
    return f"{reason} ({cause})" if cause else reason


def _why_late(reflector: Reflector) -> str | None:
    """If only the watch is forbidden, LISTs keep the view current, but with a delay."""
    error = reflector.watch_retries.error
    if error is None or error.status != HTTPStatus.FORBIDDEN or reflector.list_retries.error:
        return None
    lag = format_duration(timing.SILENCE * reflector.scope.renew_interval)
    return f"changes appear up to {lag} late, because the Leases cannot be watched: {error}"


def _members_now(view: View) -> list[Member]:
    """States are as of the last update. Ages keep growing, or a lone member's would stay at 0."""
    since = monotonic() - view.as_of
    return [
        member
        if member.age_seconds is None or member.expires_in_seconds is None
        else replace(
            member,
            age_seconds=member.age_seconds + since,
            expires_in_seconds=member.expires_in_seconds - since,
            joined_seconds=None if member.joined_seconds is None else member.joined_seconds + since,
        )
        for member in view.members()
    ]


async def _why_empty(cluster: Cluster, scope: Scope) -> str:
    if scope.apiservers:
        return NO_APISERVER_LEASES
    leases = LeaseClient(cluster, scope.namespace, _HINT_DEADLINE)
    try:
        reason = await _other_leases(leases, scope) or await _empty_namespace(leases)
    except ApiError:
        reason = f"no Lease in the namespace {scope.namespace} matches {scope.selector}"
    finally:
        await leases.api.close()
    if scope.namespace in (DEFAULT_NAMESPACE, "kube-system") and scope.groups == (DEFAULT_GROUP,):
        reason += "; for the cluster's own apiservers, use --apiservers"
    return reason


async def _other_leases(leases: LeaseClient, scope: Scope) -> str | None:
    others = (await anext(leases.pages(""))).leases
    if not others:
        return None
    groups = printable(", ".join(sorted({lease.group for lease in others if lease.group})))
    advice = f"choose a --group ({groups}), or see" if groups else "see"
    return (
        f"the namespace {scope.namespace} has Leases, but none labelled {scope.selector}; "
        f"{advice} them all with --selector ''"
    )


async def _empty_namespace(leases: LeaseClient) -> str:
    """A LIST in a missing namespace succeeds, and is empty."""
    namespace = leases.namespace
    try:
        await leases.api.call("GET", f"/api/v1/namespaces/{namespace}")
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return f"there is no namespace {namespace}; choose one with --namespace"
        return f"the namespace {namespace} has no Leases, or does not exist"
    return f"the namespace {namespace} has no Leases"
