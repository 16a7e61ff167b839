"""`list_members`, `watch_members` and `wait_for_members`. They run on the caller's event loop."""

import math
from collections.abc import AsyncGenerator, Mapping, Sequence

from lease_identity.gate.gate import Gate
from lease_identity.gate.rules import WaitResult
from lease_identity.gate.settings import make_conditions
from lease_identity.kube.cluster import Cluster, StrPath, load_cluster
from lease_identity.pods.settings import make_expectation
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.settings import DEFAULT_RENEW_INTERVAL, Duration, to_timeout
from lease_identity.view.listing import list_until_sure
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.scope import Scope
from lease_identity.view.settings import read_scope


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


async def wait_for_members(
    *,
    group: str | None = None,
    namespace: str | None = None,
    expected: int | str | None = None,
    all: Mapping[str, str] | None = None,
    supports: Mapping[str, str | Sequence[str]] | None = None,
    agree: str | Sequence[str] | None = None,
    selector: str | None = None,
    apiservers: bool = False,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    kubeconfig: StrPath | None = None,
    context: str | None = None,
    timeout: Duration | None = 300.0,
) -> WaitResult:
    """Return when the conditions hold together. The keywords are the flags of `wait`.

    After `timeout` (0 checks once, and None waits forever) it raises `WaitTimeout`, or `ApiError`
    if the API could not be read at the end. Earlier failures of the API do not raise.
    """
    scope = read_scope(locals())
    conditions = make_conditions(
        counts=expected is not None, all=all, supports=supports, agree=agree
    )
    seconds = math.inf if timeout is None else to_timeout("timeout", timeout, may_be_zero=True)
    expectation = make_expectation(expected, scope)
    gate = Gate(load_cluster(kubeconfig, context), scope, conditions, expectation)
    return await gate.wait(
        seconds, lambda line: log.info("waiting: %s", line, extra={"event": "waiting"})
    )
