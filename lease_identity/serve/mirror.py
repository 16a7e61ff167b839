"""The last current view of a group, and its changes for those who watch.

The view itself moves on while it is in doubt: where writes are refused, it shows everyone stale.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from lease_identity.core.member import Member, describe
from lease_identity.core.state import Sighting
from lease_identity.core.view import Doubt
from lease_identity.kube.clock import Clock
from lease_identity.loops.loop import Loop
from lease_identity.loops.viewer import Viewer
from lease_identity.serve.backlog import Backlog
from lease_identity.serve.slices import slices


class Standing(NamedTuple):
    doubt: Doubt | None
    server_time: float  # When the members were last known to be true.


class Snapshot(NamedTuple):
    sightings: Mapping[str, Sighting]
    as_of: float
    standing: Standing

    def member(self, name: str) -> Member:
        return describe(self.sightings[name], self.as_of)


class Event(NamedTuple):
    type: Literal["ADDED", "MODIFIED", "DELETED", "SYNCED", "VIEW_CHANGED"]
    subject: Member | Standing


class Mirror(Loop):
    name = "members"

    def __init__(self, viewer: Viewer, group: str, clock: Clock) -> None:
        super().__init__()
        self._viewer = viewer
        self._view = viewer.views[group]
        self._clock = clock
        self._snapshot = Snapshot({}, 0, Standing(Doubt.UNLISTED, 0))
        self._was_current = False
        # What watchers have been told: each member as an ADDED event, for a new watcher to share.
        self._told: dict[str, Event] = {}
        self._told_standing: Standing | None = None
        self._backlogs: set[Backlog[Event]] = set()

    @property
    def synced(self) -> bool:
        return self._told_standing is not None

    def read(self) -> Snapshot:
        """The view if it is current, or else the last that was, with the doubt."""
        at = self._clock.instant()
        if (doubt := self._view.doubt(at.now)) is None:
            as_of = self._view.as_of
            standing = Standing(None, (at.server or time.time()) - (at.now - as_of))
            # A shallow copy will do, since a sighting is replaced and never altered.
            self._snapshot = Snapshot(self._view.roster.sightings.copy(), as_of, standing)
            self._was_current = True
        return self._snapshot._replace(standing=self._snapshot.standing._replace(doubt=doubt))

    @contextlib.contextmanager
    def watch(self) -> Iterator[Backlog[Event]]:
        standing = self._told_standing
        assert standing is not None
        if standing.doubt is None:
            standing = self._snapshot.standing  # The same members, at a later time.
        backlog: Backlog[Event] = Backlog()
        backlog.extend([*self._told.values(), Event("SYNCED", standing)], len(self._told))
        self._backlogs.add(backlog)
        try:
            yield backlog
        finally:
            self._backlogs.remove(backlog)

    def with_latest_renewal(self, member: Member) -> Member:
        """A renewal is no change, so an event's member may be hours old."""
        known = member.name in self._snapshot.sightings
        latest = self._snapshot.member(member.name) if known else member
        return latest if latest == member else member

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_up_with_renewals())
            async for _ in self._viewer.changes(self._view):
                snapshot = self.read()
                if self._was_current:
                    await self._tell(snapshot)

    async def _keep_up_with_renewals(self) -> None:
        while True:
            self.turn()
            self.read()
            await asyncio.sleep(self._viewer.scope.renew_interval / 4)

    async def _tell(self, snapshot: Snapshot) -> None:
        before, after = self._told, {}
        events = [
            Event("DELETED", added.subject)
            for name, added in before.items()
            if name not in snapshot.sightings
        ]
        async for names in slices(sorted(snapshot.sightings)):
            for name in names:
                added, known = Event("ADDED", snapshot.member(name)), before.get(name)
                after[name] = known if known == added else added
                if known != added:
                    events.append(Event("MODIFIED", added.subject) if known else added)

        told, standing = self._told_standing, snapshot.standing
        if told is not None and (told.doubt is None) != (standing.doubt is None):
            events.append(Event("VIEW_CHANGED", standing))
        self._told, self._told_standing = after, standing
        for backlog in self._backlogs if events else ():
            backlog.extend(events, len(after))
