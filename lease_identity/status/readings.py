"""What `status` shows: the groups of a scope, read once or followed."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from http import HTTPStatus

from lease_identity.gate.records import RecordReader, marked
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.settings import DEADLINE
from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration
from lease_identity.lease.requirements import Requirements
from lease_identity.pods.attendance import Attendance, Roll
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.pods.reader import PodReader
from lease_identity.pods.rules.expected import NoExpected
from lease_identity.pods.settings import Expected, ExpectedSettings
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.text import some_of
from lease_identity.status.keys import with_keys
from lease_identity.view.hints import why_empty
from lease_identity.view.listing import list_once, list_until_sure
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import too_many_groups
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.snapshot import Current, NotCurrent, Snapshot
from lease_identity.view.rules.view import View

_START_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class GroupReading:
    key: GroupKey
    members: list[Member]
    expected: Expected | None = None
    not_current: str | None = None  # Then there are no members.
    expected_unknown: bool = False  # There may be an expected count, but we cannot tell it.
    roll: Roll = Roll(0, None, stopped=False)  # noqa: RUF009 - it cannot change
    requirements: Requirements | None = None  # None if they are not known.

    @property
    def unmet(self) -> list[Member]:
        return [each for each in self.members if each.unmet]

    @property
    def is_outside_expected(self) -> bool:
        return not (self.not_current or self.expected is None or self.expected.fits(self.roll.live))


@dataclass(frozen=True)
class Reading:
    """The groups, or the reason why they are not known."""

    groups: list[GroupReading]
    not_current: str | None = None
    why_empty: str | None = None
    incomplete: bool = False  # The workloads are not known, or groups are left out.
    warnings: tuple[str, ...] = field(default=(), compare=False)  # Not a change of members.

    @property
    def members(self) -> list[Member]:
        return [member for group in self.groups for member in group.members]


class _Readers:
    def __init__(
        self, cluster: Cluster, settings: ExpectedSettings, deadline: float | None
    ) -> None:
        self.reflector = Reflector(cluster, scope := settings.scope, deadline)
        views = self.reflector.views
        self.pods = PodReader(cluster, views, deadline=deadline) if scope.has_pods else None
        self.expected = ExpectedCounts(
            cluster, views, settings.expectation, deadline=deadline, pods=self.pods
        )
        self.attendance = Attendance(cluster, views, self.expected, self.pods)
        self.records = RecordReader(cluster, self.reflector, deadline)
        self.others: list[PodReader | ExpectedCounts | RecordReader] = [self.records]
        if self.pods:  # Even with no expected count, a workload may say why it cannot create a pod.
            self.others += [self.pods, self.expected]
        elif self.expected.reads_workloads:
            self.others.append(self.expected)

    def reading(self, snapshots: Mapping[View, Snapshot], now: float) -> Reading:
        scope, expected = self.reflector.scope, self.expected
        groups, whys = [], []
        for view, snapshot in sorted(snapshots.items(), key=lambda each: each[0].key):
            count = expected.judge(view.key, now)
            unknown = isinstance(count, NoExpected) and count.has_workload
            is_named = scope.only_name or not scope.all_groups
            if isinstance(count, NoExpected) and (unknown or is_named) and expected.is_current(now):
                whose = "" if is_named else f" for {view.key}"
                whys.append(f"there is no expected count{whose}: {count.why}")
            known = count if isinstance(count, Expected) else None
            group = GroupReading(view.key, [], known, expected_unknown=unknown)
            if isinstance(snapshot, Current):
                roll = self.attendance.take(view.key, snapshot, now)
                required = self.records.of(view.key, now)
                members = [marked(each, required) for each in self._members(snapshot, now)]
                groups.append(replace(group, members=members, roll=roll, requirements=required))
            else:
                groups.append(replace(group, not_current=snapshot.reason))

        left_out = self.reflector.views.left_out
        invalid = [str(group.key) for group in groups if not naming.is_group(group.key.name)]
        warnings = [
            scope.selector_warning(each.group for group in groups for each in group.members),
            *self._unread(),
            *self.records.problems(),
            *whys,
            too_many_groups(left_out) if left_out else None,
            invalid and f"no holder can join {some_of(invalid)}: this is not a valid group name",
        ]
        incomplete = bool(left_out) or (expected.reads_workloads and not expected.is_current(now))
        return Reading(
            groups, incomplete=incomplete, warnings=tuple(str(each) for each in warnings if each)
        )

    def _members(self, group: Current, now: float) -> list[Member]:
        """Ages keep growing, or a lone member's would stay at 0."""
        members = []
        for each in group.by_name():
            image_tag = self.attendance.from_pod(each.lease, now).image_tag
            member = describe(each, group.as_of, now - group.as_of, image_tag)
            members.append(with_keys(member, each, group.as_of))
        return members

    def _unread(self) -> Iterator[str]:
        pods_error, expected = self.pods.error if self.pods else None, self.expected
        if pods_error is not None:
            yield f"cannot name the missing pods: {pods_error}"
        elif self.pods and (namespaces := self.pods.store.overflowed):
            yield f"cannot name the missing pods: {some_of(sorted(namespaces))} has too many pods"
        if expected.error is not None and (expected.reads_workloads or pods_error is None):
            yield f"cannot read the workloads: {expected.error}"


async def read_once(
    cluster: Cluster,
    settings: ExpectedSettings,
    deadline: float,
    read: Callable[[Reflector], Awaitable[None]] = list_until_sure,
) -> Reading:
    """Raises `ApiError` if the members cannot be known."""
    readers = _Readers(cluster, settings, deadline)
    views = readers.reflector.views
    await read(readers.reflector)
    # One moment for all: the time that the next requests take makes nothing less true.
    now = views.progress.as_of
    try:
        await asyncio.gather(*(each.list_once() for each in readers.others))
    finally:
        await asyncio.gather(*(each.close() for each in readers.others))
    reading = readers.reading({view: view.snapshot(now) for view in views}, now)
    if _is_empty(views.scope, reading):
        return replace(reading, why_empty=await why_empty(cluster, views.scope))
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
    scope, first = settings.scope, await read_once(cluster, settings, deadline, list_once)
    if scope.all_groups or not first.groups[0].not_current:  # Otherwise the loop says so.
        yield first
    hint = first.why_empty
    readers = _Readers(cluster, settings, None if deadline == DEADLINE else deadline)
    reflector = readers.reflector
    changes = reflector.changes(
        reflector.views,
        lambda: (
            _why_late(reflector),
            *(each.shown(monotonic()) for each in (readers.attendance, readers.records)),
        ),
        every=tick or scope.renew_interval,  # A pod gets stuck by time alone.
        pause=tick,
    )
    async with Manager([reflector, *readers.others]) as manager:
        patient_until = monotonic() + DEADLINE
        await manager.guard(reflector.listed.wait(patient_until))
        while any(each.is_starting for each in readers.others) and monotonic() < patient_until:
            await manager.guard(asyncio.sleep(_START_POLL_SECONDS))
        while True:
            snapshots = await manager.result_of(anext(changes))
            if problem := _why_not_current(reflector, snapshots):
                yield Reading([], problem)
                continue
            reading = readers.reading(snapshots, monotonic())
            hint = (hint or await why_empty(cluster, scope)) if _is_empty(scope, reading) else None
            warnings = (*reading.warnings, *filter(None, [_why_late(reflector)]))
            yield replace(reading, why_empty=hint, warnings=warnings)


def _is_empty(scope: Scope, reading: Reading) -> bool:
    if scope.all_groups:
        return not reading.groups
    (group,) = reading.groups
    return not (group.members or group.not_current or group.roll.missing)


def _why_not_current(reflector: Reflector, snapshots: Mapping[View, Snapshot]) -> str | None:
    views = reflector.views
    found = views.outage(monotonic()) if views.scope.all_groups else snapshots[views.named[0]]
    if not isinstance(found, NotCurrent):
        return None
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
