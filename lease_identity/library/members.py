"""`list_members` and `watch_members`."""

from collections.abc import AsyncGenerator

from lease_identity.core.group_views import GroupViews
from lease_identity.core.member import Member
from lease_identity.core.scope import Scope, read_scope
from lease_identity.core.settings import DEFAULT_RENEW_INTERVAL, Duration, to_timeout
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster, StrPath, load_cluster
from lease_identity.manager.manager import Manager
from lease_identity.watch.listing import list_until_sure
from lease_identity.watch.reflector import Reflector


async def list_members(
    *,
    group: str | None = None,
    namespace: str | None = None,
    selector: str | None = None,
    apiservers: bool = False,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    kubeconfig: StrPath | None = None,
    context: str | None = None,
    timeout: Duration = 10.0,
) -> list[Member]:
    """The members of a group, in every state, sorted by name.

    Raises `ApiError` if the API cannot be read. `timeout` applies to each page of the response.
    """
    scope = read_scope(locals())
    views = GroupViews(scope)
    await list_until_sure(load_cluster(kubeconfig, context), views, to_timeout("timeout", timeout))
    return views.named[0].members()


def watch_members(
    *,
    group: str | None = None,
    namespace: str | None = None,
    selector: str | None = None,
    apiservers: bool = False,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    kubeconfig: StrPath | None = None,
    context: str | None = None,
) -> AsyncGenerator[list[Member], None]:
    """Yield the members once at the start, and then after each change.

    A renewal does not count as a change. During an outage, this yields nothing and raises nothing,
    and it continues afterwards. So its last members may be old: to act on them, use `Group`.
    A slow reader gets only the latest members, not every change.
    """
    scope = read_scope(locals())
    return _watch(load_cluster(kubeconfig, context), scope)


async def _watch(cluster: Cluster, scope: Scope) -> AsyncGenerator[list[Member], None]:
    reflector = Reflector(cluster, GroupViews(scope))
    view, last = reflector.main_view, None
    changes = reflector.changes(view)
    async with Manager([reflector]) as manager:
        while True:
            await manager.guard(anext(changes))
            if view.not_current_reason(monotonic()) is None and (members := view.members()) != last:
                last = members
                yield list(members)
