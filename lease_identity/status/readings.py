"""What `status` shows: the groups of a scope, read once or followed."""

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.settings import DEADLINE
from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration
from lease_identity.pods.expected import ExpectedCounts, why_no_count
from lease_identity.pods.settings import Expected, ExpectedSettings
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.text import some_of
from lease_identity.view.hints import why_empty
from lease_identity.view.listing import list_once, list_until_sure
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import too_many_groups
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.snapshot import Current, NotCurrent, Snapshot
from lease_identity.view.rules.state import State
from lease_identity.view.rules.view import View

_START_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class GroupReading:
    key: GroupKey
    members: list[Member]
    expected: Expected | None = None
    not_current: str | None = None  # Then there are no members.
    expected_unknown: bool = False  # There may be an expected count, but we cannot tell it.

    @property
    def live(self) -> int:
        return sum(member.state is State.LIVE for member in self.members)

    @property
    def is_outside_expected(self) -> bool:
        return not (self.not_current or self.expected is None or self.expected.fits(self.live))


@dataclass(frozen=True)
class Reading:
    """The groups, or the reason why they are not known."""

    groups: list[GroupReading]
    not_current: str | None = None
    why_empty: str | None = None
    workloads_unknown: bool = False  # Then groups with no Lease may be missing too.
    warnings: tuple[str, ...] = field(default=(), compare=False)  # Not a change of members.

    @property
    def members(self) -> list[Member]:
        return [member for group in self.groups for member in group.members]


async def read_once(
    cluster: Cluster, settings: ExpectedSettings, deadline: float = DEADLINE
) -> Reading:
    """Raises `ApiError` if the members cannot be known."""
    return await _read_with(list_until_sure, cluster, settings, deadline)


async def _read_with(
    read: Callable[[Reflector], Awaitable[None]],
    cluster: Cluster,
    settings: ExpectedSettings,
    deadline: float,
) -> Reading:
    reflector = Reflector(cluster, scope := settings.scope, deadline)
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation, deadline=deadline)
    await read(reflector)
    # One moment for all: the time that the next requests take makes nothing less true.
    now, error = reflector.views.progress.as_of, None
    try:
        await expected.list_once()
    except ApiError as failure:
        error = failure
    finally:
        await expected.close()
    snapshots = {view: view.snapshot(now) for view in reflector.views}
    reading = _reading(scope, snapshots, expected, now, error)
    if _is_empty(scope, reading):
        return replace(reading, why_empty=await why_empty(cluster, scope))
    return reading


async def follow(
    cluster: Cluster,
    settings: ExpectedSettings,
    tick: float | None = None,
    deadline: float = DEADLINE,
) -> AsyncGenerator[Reading, None]:
    """Yield a reading at first, then whenever it may have changed, or else at every `tick`.

    Only the first can raise `ApiError`: a later outage is a reading that is not current.
    """
    scope, first = settings.scope, await _read_with(list_once, cluster, settings, deadline)
    if scope.all_groups or not first.groups[0].not_current:  # Otherwise the loop says so.
        yield first
    hint = first.why_empty
    reflector = Reflector(cluster, scope, None if deadline == DEADLINE else deadline)
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation)
    changes = reflector.changes(
        reflector.views,
        lambda: (_why_late(reflector), expected.shown(monotonic())),
        every=tick or math.inf,
        pause=tick,
    )
    async with Manager([reflector, *expected.runnables]) as manager:
        patient_until = monotonic() + DEADLINE
        await manager.guard(reflector.listed.wait(patient_until))
        while expected.is_starting and monotonic() < patient_until:
            await manager.guard(asyncio.sleep(_START_POLL_SECONDS))
        while True:
            snapshots = await manager.result_of(anext(changes))
            if problem := _why_not_current(reflector, snapshots):
                yield Reading([], problem)
                continue
            reading = _reading(scope, snapshots, expected, monotonic(), expected.error)
            hint = (hint or await why_empty(cluster, scope)) if _is_empty(scope, reading) else None
            warnings = (*reading.warnings, *filter(None, [_why_late(reflector)]))
            yield replace(reading, why_empty=hint, warnings=warnings)


def _reading(
    scope: Scope,
    snapshots: Mapping[View, Snapshot],
    expected: ExpectedCounts,
    now: float,
    workloads_error: ApiError | None,
) -> Reading:
    groups = []
    for view, snapshot in sorted(snapshots.items(), key=lambda each: each[0].key):
        count = expected.of(view.key, now)
        unknown = count is None and expected.may_have_count(view.key, now)
        if isinstance(snapshot, Current):  # Ages keep growing, or a lone member's would stay at 0.
            members, reason = snapshot.members(later=now - snapshot.as_of), None
        else:
            members, reason = [], snapshot.reason
        groups.append(GroupReading(view.key, members, count, reason, unknown))

    warnings = [scope.selector_warning(each.group for group in groups for each in group.members)]
    unknown = expected.reads_workloads and not expected.store.is_current(now)
    if workloads_error is not None:
        warnings.append(f"cannot read the workloads: {workloads_error}")
    elif expected.reads_workloads and not unknown and (scope.only_name or not scope.all_groups):
        whys = (why_no_count(group.key, expected.store) for group in groups if not group.expected)
        warnings += [f"there is no expected count: {why}" for why in whys]
    if invalid := [str(group.key) for group in groups if not naming.is_group(group.key.name)]:
        warnings.append(f"no holder can join {some_of(invalid)}: this is not a valid group name")
    return Reading(groups, workloads_unknown=unknown, warnings=tuple(filter(None, warnings)))


def _is_empty(scope: Scope, reading: Reading) -> bool:
    if scope.all_groups:
        return not reading.groups
    return not (reading.groups[0].members or reading.groups[0].not_current)


def _why_not_current(reflector: Reflector, snapshots: Mapping[View, Snapshot]) -> str | None:
    views = reflector.views
    found = views.outage(monotonic()) if views.scope.all_groups else snapshots[views.named[0]]
    if not isinstance(found, NotCurrent):
        return too_many_groups() if views.groups_left_out else None
    if found.cause and found.cause == views.progress.list_error:
        return f"cannot list the Leases: {found.cause}"
    return str(found)


def _why_late(reflector: Reflector) -> str | None:
    """If only the watch is forbidden, LISTs keep the view current, but with a delay."""
    error = reflector.watch_retries.error
    if error is None or error.status != HTTPStatus.FORBIDDEN or reflector.list_retries.error:
        return None
    lag = format_duration(timing.API_QUIET * reflector.scope.renew_interval)
    return f"changes appear up to {lag} late, because the Leases cannot be watched: {error}"
