"""The last current snapshot of a group, and its changes for those who watch."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from typing import Literal, NamedTuple

from lease_identity.pods.attendance import Attendance, FromPod
from lease_identity.pods.rules.missing import MissingPod
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, monotonic, slices
from lease_identity.runtime.manager import Runnable
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.snapshot import Current, diff
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

SLACK = 500


class ViewStatus(NamedTuple):
    reason: NotCurrentReason | None
    server_time: float  # When the members were last known to be true.


class Entry(NamedTuple):
    """A member, but without its data unpacked. The data of a whole group could fill the memory."""

    observed: ObservedLease
    as_of: float
    from_pod: FromPod

    def looks_like(self, other: "Entry") -> bool:
        same_lease = self.observed.shown(self.as_of) == other.observed.shown(other.as_of)
        return same_lease and self.from_pod == other.from_pod


class Event(NamedTuple):
    type: Literal[
        "ADDED", "MODIFIED", "DELETED", "SYNCED", "VIEW_CHANGED", "MISSING_CHANGED", "GONE"
    ]
    subject: Entry | ViewStatus
    missing: list[MissingPod] | None = None


class Backlog:
    """Has room for one event and one change for each member, plus `SLACK` more events."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._room = SLACK
        self._overflowed = False
        self._grown = Signal()

    def extend(self, events: Sequence[Event], group_size: int) -> None:
        self._room = max(self._room, SLACK + 2 * group_size)
        self._overflowed |= len(self._events) + len(events) > self._room
        if self._overflowed:
            self._events.clear()
        else:
            self._events += events
        self._grown.notify()

    async def take(self) -> Event | None:
        """The oldest event, or None if any event has been dropped."""
        while not self._events and not self._overflowed:
            await self._grown.wait()
        return None if self._overflowed else self._events.popleft()


class Mirror:
    def __init__(self, view: View, attendance: Attendance) -> None:
        self._view = view
        self._attendance = attendance
        self._last: Current | None = None
        self._status = ViewStatus(NotCurrentReason.UNLISTED, 0)
        # What watchers have been sent: each member as an ADDED event, for a new watcher to share.
        self._published: dict[str, Event] = {}
        self._published_from: object = None
        self._published_status = self._status
        self._published_missing: list[MissingPod] | None = None
        self._publishing = asyncio.Lock()
        self._backlogs: set[Backlog] = set()
        self._is_gone = False

    def read(self) -> tuple[Current | None, ViewStatus]:
        """The group if it is current. Otherwise the last snapshot that was, with the reason."""
        snapshot = self._view.snapshot(now := monotonic())
        if isinstance(snapshot, Current):
            server_time = self._view.synced_time or time.time() - (now - snapshot.as_of)
            self._last, self._status = snapshot, ViewStatus(None, server_time)
        else:
            self._status = self._status._replace(reason=snapshot.reason)
        return self._last, self._status

    @contextlib.asynccontextmanager
    async def watch(self) -> AsyncIterator[Backlog]:
        await self.publish()
        status = self._published_status
        backlog = Backlog()
        events = [*self._published.values(), Event("SYNCED", status, self.missing())]
        if self._is_gone:
            events.append(Event("GONE", status))
        backlog.extend(events, len(self._published))
        self._backlogs.add(backlog)
        try:
            yield backlog
        finally:
            self._backlogs.remove(backlog)

    def entry(self, group: Current, name: str) -> Entry:
        observed = group.leases[name]
        return Entry(observed, group.as_of, self._attendance.from_pod(observed.lease, monotonic()))

    def missing(self) -> list[MissingPod] | None:
        """Unlike the members, these are never from the last current view."""
        group = self._view.snapshot(now := monotonic())
        return (
            self._attendance.take(self._view.key, group, now).missing
            if isinstance(group, Current)
            else None
        )

    def with_latest_renewal(self, entry: Entry) -> Entry:
        """A renewal does not count as a change, so an event's member may be hours old."""
        (group, _), name = self.read(), entry.observed.lease.name
        latest = self.entry(group, name) if group and name in group.leases else entry
        return latest if latest.looks_like(entry) else entry

    async def publish(self, *, is_gone: bool = False) -> None:
        async with self._publishing:
            group, status = self.read()
            if group is None:
                return
            source = group.revision, status.reason, self._attendance.shown(monotonic())
            events = []
            if source != self._published_from:
                events, self._published_from = await self._changed_members(group), source
                if (missing := self.missing()) != self._published_missing:
                    self._published_missing = missing
                    events.append(Event("MISSING_CHANGED", status, missing))
            if (self._published_status.reason is None) != (status.reason is None):
                events.append(Event("VIEW_CHANGED", status))
            self._published_status = status
            if is_gone:
                self._is_gone = True
                events.append(Event("GONE", status))
            if events:
                for backlog in self._backlogs:
                    backlog.extend(events, len(self._published))

    async def _changed_members(self, group: Current) -> list[Event]:
        def same(known: Event, entry: Entry) -> bool:
            return isinstance(known.subject, Entry) and entry.looks_like(known.subject)

        before, after = self._published, dict[str, Event]()
        events = [
            Event("DELETED", before[name].subject) for name in before if name not in group.leases
        ]
        async for names in slices(sorted(group.leases)):
            known = {name: before[name] for name in names if name in before}
            entries = {name: self.entry(group, name) for name in names}
            added = {
                name: Event("ADDED", entries[name]) for name in diff(known, entries, same).changed
            }
            after |= {name: added.get(name) or known[name] for name in names}
            events += [Event("MODIFIED", entries[n]) if n in known else added[n] for n in added]
        self._published = after
        return events


class Mirrors(Runnable):
    """A discovered group gets its mirror at the first call, because most never get a call."""

    name = "members"

    def __init__(self, reflector: Reflector, attendance: Attendance) -> None:
        super().__init__(reflector.interval)
        self.reflector = reflector
        self.attendance = attendance
        self._mirrors = {view: Mirror(view, attendance) for view in reflector.views.named}

    def of(self, view: View) -> Mirror:
        if view not in self._mirrors:
            self._mirrors[view] = Mirror(view, self.attendance)
        return self._mirrors[view]

    async def run(self) -> None:
        changes = self.reflector.changes(
            self._mirrors,
            lambda: self.attendance.shown(monotonic()),
            every=timing.POLL * self.interval,  # To keep up with renewals.
        )
        async for snapshots in changes:
            self.mark_alive()
            for view in snapshots:
                is_gone = self.reflector.views.get(view.key) is not view
                mirror = self._mirrors.pop(view) if is_gone else self._mirrors[view]
                await mirror.publish(is_gone=is_gone)
