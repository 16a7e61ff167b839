"""The last current view of a group, and its changes for those who watch.

The view itself still changes while it is not current: if writes are refused, all become stale.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from lease_identity.pods.rules.status import PodStatus, PodStore
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Inbox, Signal, monotonic, slices
from lease_identity.runtime.manager import Runnable
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

T = TypeVar("T")

SLACK = 500


class Backlog(Generic[T]):
    """Has room for one event and one change for each member, plus `SLACK` more events."""

    def __init__(self) -> None:
        self._events: deque[T] = deque()
        self._room = SLACK
        self._overflowed = False
        self._grown = Signal()

    def extend(self, events: Sequence[T], group_size: int) -> None:
        self._room = max(self._room, SLACK + 2 * group_size)
        self._overflowed |= len(self._events) + len(events) > self._room
        if self._overflowed:
            self._events.clear()
        else:
            self._events += events
        self._grown.notify()

    async def take(self) -> T | None:
        """The oldest event, or None if any event has been dropped."""
        while not self._events and not self._overflowed:
            await self._grown.wait()
        return None if self._overflowed else self._events.popleft()


class ViewStatus(NamedTuple):
    reason: NotCurrentReason | None
    server_time: float  # When the members were last known to be true.


class Entry(NamedTuple):
    """A member, but without its data unpacked. The data of a whole group could fill the memory."""

    observed: ObservedLease
    as_of: float
    pod_status: PodStatus | None

    def looks_like(self, other: "Entry") -> bool:
        same_lease = self.observed.shown(self.as_of) == other.observed.shown(other.as_of)
        return same_lease and self.pod_status == other.pod_status


class Snapshot(NamedTuple):
    leases: Mapping[str, ObservedLease]
    as_of: float
    status: ViewStatus


class Event(NamedTuple):
    type: Literal["ADDED", "MODIFIED", "DELETED", "SYNCED", "VIEW_CHANGED", "GONE"]
    subject: Entry | ViewStatus


class Mirror:
    def __init__(self, reflector: Reflector, view: View, pods: PodStore) -> None:
        self.started = asyncio.Event()  # It has looked at the view once.
        self._reflector = reflector
        self._pods = pods
        self._view = view
        self._snapshot = Snapshot({}, 0, ViewStatus(NotCurrentReason.UNLISTED, 0))
        # What watchers have been sent: each member as an ADDED event, for a new watcher to share.
        self._published: dict[str, Event] = {}
        self._published_status: ViewStatus | None = None
        self._backlogs: set[Backlog[Event]] = set()

    @property
    def synced(self) -> bool:
        return self._published_status is not None

    def read(self) -> Snapshot:
        """The view if it is current. Otherwise the last one that was, with the reason."""
        latest = self._latest()
        # A shallow copy is enough, because an observed Lease is replaced and never changed.
        return latest._replace(leases=dict(latest.leases))

    @contextlib.contextmanager
    def watch(self) -> Iterator[Backlog[Event]]:
        status = self._published_status
        assert status is not None
        if status.reason is None:
            status = self._snapshot.status  # The same members, at a later time.
        backlog: Backlog[Event] = Backlog()
        backlog.extend([*self._published.values(), Event("SYNCED", status)], len(self._published))
        if not self._exists():
            backlog.extend([Event("GONE", status)], 0)
        self._backlogs.add(backlog)
        try:
            yield backlog
        finally:
            self._backlogs.remove(backlog)

    def entry(self, snapshot: Snapshot, name: str) -> Entry:
        observed = snapshot.leases[name]
        pod_status = self._pods.status(observed.lease.profile.pod, monotonic())
        return Entry(observed, snapshot.as_of, pod_status)

    def with_latest_renewal(self, entry: Entry) -> Entry:
        """A renewal does not count as a change, so an event's member may be hours old."""
        snapshot, name = self._latest(), entry.observed.lease.name
        latest = self.entry(snapshot, name) if name in snapshot.leases else entry
        return latest if latest.looks_like(entry) else entry

    async def follow(self) -> None:
        """Publish each change. Return when the group is gone."""
        changes = self._reflector.changes(
            self._view, lambda: (self._pods.shown(monotonic()), self._exists())
        )
        async with contextlib.aclosing(changes):
            async for _ in changes:
                snapshot = self.refresh()
                if self._snapshot.status.reason is None:  # It has been current once.
                    await self._publish(snapshot)
                self.started.set()
                if not self._exists():
                    break
        for backlog in self._backlogs:
            backlog.extend([Event("GONE", snapshot.status)], 0)

    def _exists(self) -> bool:
        return self._reflector.views.get(self._view.key) is self._view

    def _latest(self) -> Snapshot:
        """This may share its Leases with the view, so do not keep it across an `await`."""
        if (reason := self._view.not_current_reason(monotonic())) is not None:
            return self._snapshot._replace(status=self._snapshot.status._replace(reason=reason))
        as_of = self._view.as_of
        status = ViewStatus(None, self._view.synced_time or time.time() - (monotonic() - as_of))
        return Snapshot(self._view.store.leases, as_of, status)

    def refresh(self) -> Snapshot:
        """Call this often, to keep up with renewals."""
        snapshot = self.read()
        if snapshot.status.reason is None:
            self._snapshot = snapshot
        return snapshot

    async def _publish(self, snapshot: Snapshot) -> None:
        before, after = self._published, {}
        events = [
            Event("DELETED", added.subject)
            for name, added in before.items()
            if name not in snapshot.leases
        ]
        async for names in slices(sorted(snapshot.leases)):
            for name in names:
                entry, known = self.entry(snapshot, name), before.get(name)
                if known and isinstance(known.subject, Entry) and entry.looks_like(known.subject):
                    after[name] = known
                    continue
                after[name] = Event("ADDED", entry)
                events.append(Event("MODIFIED", entry) if known else after[name])

        published, status = self._published_status, snapshot.status
        if published is not None and (published.reason is None) != (status.reason is None):
            events.append(Event("VIEW_CHANGED", status))
        self._published, self._published_status = after, status
        for backlog in self._backlogs if events else ():
            backlog.extend(events, len(after))


class Mirrors(Runnable):
    """A discovered group gets its mirror at the first call, because most never get a call."""

    name = "members"

    def __init__(self, reflector: Reflector, pods: PodStore) -> None:
        super().__init__(reflector.interval)
        self.reflector = reflector
        self._pods = pods
        self._mirrors = {view: Mirror(reflector, view, pods) for view in reflector.views.named}
        self._added: Inbox[None] = Inbox(most=1)

    async def of(self, view: View) -> Mirror:
        if view not in self._mirrors:
            self._mirrors[view] = Mirror(self.reflector, view, self._pods)
            self._added.put(None)
        mirror = self._mirrors[view]
        await mirror.started.wait()
        return mirror

    async def run(self) -> None:
        running: dict[View, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                for view, mirror in self._mirrors.items():
                    if view not in running:
                        running[view] = tasks.create_task(self._follow(view, mirror))
                    mirror.refresh()
                await self._added.take(self.mark_alive() + timing.POLL * self.interval)
                running = {view: task for view, task in running.items() if not task.done()}

    async def _follow(self, view: View, mirror: Mirror) -> None:
        await mirror.follow()
        del self._mirrors[view]
