"""The last current view of a group, and its changes for those who watch.

The view itself still changes while it is not current: if writes are refused, all become stale.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from lease_identity.core.pod_store import PodStore
from lease_identity.core.pods import PodStatus
from lease_identity.core.state import ObservedLease
from lease_identity.core.view import NotCurrentReason, View
from lease_identity.kube.clock import monotonic
from lease_identity.manager.runnable import slices
from lease_identity.serve.backlog import Backlog
from lease_identity.watch.reflector import Reflector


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
