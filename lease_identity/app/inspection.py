"""What `status` shows: a group read once or followed, and why it is empty where it is."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from lease_identity.app.members import list_once
from lease_identity.app.supervisor import supervised
from lease_identity.app.wiring import wire_reader
from lease_identity.core.durations import format_duration
from lease_identity.core.member import Member
from lease_identity.core.scope import Scope
from lease_identity.core.settings import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.core.text import printable
from lease_identity.core.view import SILENCE_INTERVALS, View
from lease_identity.kube.api import Api
from lease_identity.kube.clock import Clock, monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import sleep_until
from lease_identity.loops.narrator import NO_APISERVER_LEASES
from lease_identity.loops.viewer import Viewer
from lease_identity.loops.watcher import Watcher

_DEADLINE = 5.0  # With the start-up, a silent API is reported within 10 s.
_HINT_DEADLINE = 1.0


@dataclass(frozen=True)
class Reading:
    """The members, or else why there is no telling."""

    members: list[Member]
    doubt: str | None = None
    why_empty: str | None = None
    why_late: str | None = field(default=None, compare=False)  # It is no change of the members.


async def read_once(cluster: Cluster, scope: Scope) -> Reading:
    """Raises `ApiError` where the Leases cannot be listed."""
    members = (await list_once(cluster, scope, _DEADLINE)).members()
    return Reading(members, why_empty=None if members else await _why_empty(cluster, scope))


async def follow(
    cluster: Cluster, scope: Scope, tick: float | None = None
) -> AsyncGenerator[Reading, None]:
    """Yield a reading at first, then whenever it may have changed, or else at every `tick`.

    Only the first can raise `ApiError`: a later outage is a reading with a doubt.
    """
    first = await read_once(cluster, scope)
    yield first
    why_empty = first.why_empty
    parts = wire_reader(cluster, scope)
    viewer, watcher = parts.viewer, parts.watcher
    assert viewer is not None
    assert watcher is not None
    view = viewer.main_view
    changes = viewer.changes(view, also=lambda: _why_late(viewer, watcher))
    async with supervised(parts.loops) as supervisor:
        await supervisor.guard(viewer.listed.wait(monotonic() + _DEADLINE))
        while True:
            await supervisor.guard(sleep_until(monotonic() + tick) if tick else anext(changes))
            if (doubt := view.doubt(monotonic())) is not None:
                error = viewer.cause_of(doubt)
                yield Reading([], doubt=f"cannot list the Leases: {error}" if error else doubt)
            elif view.roster.sightings:
                why_empty = None
                yield Reading(_members_now(view), why_late=_why_late(viewer, watcher))
            else:
                why_empty = why_empty or await _why_empty(cluster, scope)
                yield Reading([], why_empty=why_empty, why_late=_why_late(viewer, watcher))


def _why_late(viewer: Viewer, watcher: Watcher) -> str | None:
    """Where only the watch is forbidden, LISTs keep the view true. Other faults pass."""
    error = watcher.trouble.error
    if error is None or error.status != HTTPStatus.FORBIDDEN or viewer.trouble.error:
        return None
    lag = format_duration(SILENCE_INTERVALS * viewer.scope.renew_interval)
    return f"changes show up to {lag} late, as the Leases cannot be watched: {error}"


def _members_now(view: View) -> list[Member]:
    """States stay as of the last news, but ages run on: a lone member's would never leave 0."""
    since = monotonic() - view.as_of
    return [
        member
        if member.age_seconds is None or member.expires_in_seconds is None
        else replace(
            member,
            age_seconds=member.age_seconds + since,
            expires_in_seconds=member.expires_in_seconds - since,
        )
        for member in view.members()
    ]


async def _why_empty(cluster: Cluster, scope: Scope) -> str:
    if scope.apiservers:
        return NO_APISERVER_LEASES
    leases = LeaseClient(Api(cluster, Clock(), _HINT_DEADLINE), scope.namespace)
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
    mend = f"choose a --group ({groups}), or see" if groups else "see"
    return (
        f"the namespace {scope.namespace} has Leases, but none labelled {scope.selector}; "
        f"{mend} them all with --selector ''"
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
