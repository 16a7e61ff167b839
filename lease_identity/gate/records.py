"""Follows the requirements of the groups in a scope, and finds the members that fail them."""

import asyncio
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.leases import lease_advice
from lease_identity.kube.resources import Resource
from lease_identity.lease import naming
from lease_identity.lease.lease import Json, Lease
from lease_identity.lease.requirements import (
    NO_REQUIREMENTS,
    Requirements,
    UnreadableRecord,
    read_record,
    record_name,
    values_of,
)
from lease_identity.pods.informer import Informer, is_in_outage
from lease_identity.pods.rules.store import ObjectStore
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.runtime.text import printable
from lease_identity.view.log_lines import MOST_LINES, group_fields, lease_fields, name_and_place
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.scope import GroupKey, group_selector
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import State
from lease_identity.view.rules.view import View

_UNMET = Series(
    "unmet_members",
    "Live members that do not meet the group's requirements; absent if it has no record.",
)
_READABLE = Series(
    "requirements_readable",
    "1 if the record of the group's requirements is readable; absent if it has none.",
)

_RECORD_BYTES, _ENTRY_BYTES = 1000, 300  # Estimates.
_SHARE_OF_LIMITS = 1 / 8


class _Stored(NamedTuple):
    uid: str
    namespace: str
    name: str
    requirements: Requirements | None
    problem: str | None  # Why it is not readable.

    @property
    def size(self) -> int:
        text = str(self.requirements)
        return _RECORD_BYTES + 4 * len(text) + _ENTRY_BYTES * text.count("=") + 60 * text.count(",")


def _read(body: Json) -> _Stored:
    metadata = body["metadata"]
    uid, namespace, name = metadata["uid"], metadata["namespace"], metadata["name"]
    try:
        return _Stored(uid, namespace, name, read_record(body).committed, None)
    except UnreadableRecord as error:
        return _Stored(uid, namespace, name, None, str(error))


def _group_of(record: _Stored) -> GroupKey | None:
    group = record.name.removesuffix(naming.RECORD_SUFFIX)
    return GroupKey(record.namespace, group) if group != record.name else None


def marked(member: Member, requirements: Requirements | None) -> Member:
    if requirements is None:
        return member
    is_judged = requirements and not member.ended
    unmet = requirements.unmet(values_of(member.labels, member.data)) if is_judged else ()
    return replace(member, unmet=tuple(unmet))


class RecordReader(Runnable):
    name = "requirements"

    def __init__(
        self,
        cluster: Cluster,
        reflector: Reflector,
        deadline: float | None = None,
        *,
        is_asked: bool = True,
        on_unmet: Callable[[View, Lease, str], None] | None = None,
    ) -> None:
        """Unless someone `is_asked` about them, it watches only after it has found a record."""
        super().__init__(reflector.interval)
        self._cluster = cluster
        self._reflector = reflector
        self._views = reflector.views
        self._is_asked = is_asked
        self._on_unmet = on_unmet
        self._store = ObjectStore(_group_of, _SHARE_OF_LIMITS)
        scope = reflector.scope
        self._has_records = scope.has_pods  # There are none with --selector or --apiservers.
        resource = Resource("Lease", "coordination.k8s.io/v1", _read, 100, lease_advice)
        selector = group_selector(naming.RECORD_LABEL, [] if scope.all_groups else scope.groups)
        if len(scope.groups) == 1 and not scope.all_groups:  # As a holder finds it: by its name.
            resource = replace(resource, selects_by="fieldSelector")
            selector = f"metadata.name={record_name(scope.groups[0])}"
        self._informer = Informer(
            cluster,
            resource,
            self._store,
            scope.read_namespace,
            selector,
            self._views.progress,
            deadline,
        )
        self._listed: tuple[float, object] = -math.inf, None
        self._unmet: dict[GroupKey, tuple[object, dict[str, str]]] = {}
        self._reported: dict[GroupKey, set[tuple[str, str]]] = {}
        self._is_following = False

    @property
    def is_starting(self) -> bool:
        return self._has_records and not self._informer.has_tried

    def of(self, group: GroupKey, now: float) -> Requirements | None:
        """None if they are not known."""
        if not self._knows(group, now):
            return None
        return record.requirements if (record := self._record(group)) else NO_REQUIREMENTS

    def problems(self) -> Iterator[str]:
        if self._informer.error is not None:
            yield f"cannot read the requirements: {self._informer.error}"
        for key in sorted(self._store.groups):
            if (record := self._record(key)) and record.problem:
                yield f"no member can join {key}: {record.problem}"

    def shown(self, now: float) -> object:
        return self._store.shown(now)

    def samples(self) -> Iterator[Sample]:
        now = monotonic()
        for view, record in self._recorded(now):
            yield _READABLE, (labels := labels_of(*view.key)), record.problem is None
            if (unmet := self._find_unmet(view, record, now)) is not None:
                yield _UNMET, labels, len(unmet)

    async def list_once(self) -> None:
        if self._has_records:
            await self._informer.list_once()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self.mark_alive()
                if not self._is_following and await self._should_follow(now):
                    self._is_following = True
                    # The Reflector reports it if the Leases cannot be read.
                    changed, pause = self._reflector.changed.notify, lambda _: self.interval
                    tasks.create_task(self._informer.run(changed, pause))
                self._report(monotonic())
                await asyncio.sleep(self.interval)

    async def close(self) -> None:
        await self._informer.close()

    async def _should_follow(self, now: float) -> bool:
        """A watch costs 1,000 requests a day. A record matters only when the members change."""
        if not self._has_records:
            return False
        if self._is_asked:
            return True
        listed_at, seen = self._listed
        members = sum(view.store.edits for view in self._views)
        is_calm = members == seen and self._informer.error is None
        period = timing.RECORD_LIST_PERIOD if is_calm else timing.LIST_PERIOD
        if now - listed_at >= period * self.interval:
            self._listed = now, members
            await self._informer.list_once()
        return any(each.requirements or each.problem for each in self._store.objects.values())

    def _knows(self, group: GroupKey, now: float) -> bool:
        in_outage = is_in_outage(self._cluster, self._views.progress, now)
        return not in_outage and self._store.is_complete(group.namespace, now)

    def _record(self, group: GroupKey) -> _Stored | None:
        return self._store.named(group.namespace, record_name(group.name))

    def _recorded(self, now: float) -> Iterator[tuple[View, _Stored]]:
        for key in self._store.groups if self._is_following else ():
            view, record = self._views.get(key), self._record(key)
            if view and record and self._knows(key, now):
                yield view, record

    def _find_unmet(self, view: View, record: _Stored, now: float) -> dict[str, str] | None:
        """What is wrong with each live member, by its name."""
        group, requirements = view.snapshot(now), record.requirements
        if requirements is None or not isinstance(group, Current):
            return None
        seen, unmet = self._unmet.get(view.key, (None, {}))
        if seen != (view, group.revision, requirements):
            unmet = {}
            for name, each in group.leases.items():
                values = values_of(dict(each.lease.labels), each.lease.profile.data)
                if each.state(group.as_of) is State.LIVE and (found := requirements.unmet(values)):
                    unmet[name] = printable(" and ".join(found.values()), 500)
            self._unmet[view.key] = (view, group.revision, requirements), unmet
        return unmet

    def _report(self, now: float) -> None:
        """Each problem once, also if the group was not known for a while."""
        self._unmet = {key: v for key, v in self._unmet.items() if key in self._store.groups}
        self._reported = {key: v for key, v in self._reported.items() if key in self._store.groups}
        new = []
        for view, record in self._recorded(now):
            before = self._reported.get(view.key, set())
            if record.problem:
                self._reported[view.key] = {(record.uid, record.problem)}
                if self._reported[view.key] != before:
                    extra = {"event": "unreadable_requirements"} | group_fields(view)
                    log.warning("no member can join: %s", record.problem, extra=extra)
            elif (unmet := self._find_unmet(view, record, now)) is not None:
                found = [(view.store.leases[name].lease, why) for name, why in unmet.items()]
                # A holder that is refused has a Lease too, but never renews it.
                found = [(each, why) for each, why in found if each.renew_time != each.acquire_time]
                self._reported[view.key] = {(each.uid, why) for each, why in found}
                new += [(view, each, why) for each, why in found if (each.uid, why) not in before]
        for _, lease, why in new[:MOST_LINES]:
            line = "member %s does not meet its group's requirements: it %s"
            who = name_and_place(lease, self._views.scope)
            log.warning(line, who, why, extra=lease_fields("unmet", lease))
        if self._on_unmet is not None:
            for each in new:
                self._on_unmet(*each)
