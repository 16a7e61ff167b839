"""Keeps a view of each group in scope: it takes the watch's events, and corrects them by LIST."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable

from lease_identity.core.lease import Lease
from lease_identity.core.renewals import Renewals
from lease_identity.core.roster import Roster
from lease_identity.core.scope import Scope
from lease_identity.core.view import CURRENT_INTERVALS, Doubt, View
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import Loop, Signal, sleep_until
from lease_identity.loops.trouble import Trouble

_REST_INTERVALS = 0.25  # Between two LISTs, whatever asks for the second.
_REST_PER_LEASE = 25e-6


async def rest_after_scan(view: View, began_at: float) -> None:
    """However often a large view changes, scanning it takes a bounded share of the time."""
    await sleep_until(began_at + _REST_PER_LEASE * len(view.roster.sightings))


class Viewer(Loop):
    name = "view"

    def __init__(
        self,
        scope: Scope,
        leases: LeaseClient,
        own: Renewals | None = None,
        own_holder: str | None = None,
    ) -> None:
        super().__init__()
        interval = self._interval = scope.renew_interval
        self.scope = scope
        self.views = {
            group: View(Roster(interval, own_holder), interval, own) for group in scope.groups
        }
        self.trouble = Trouble("list the Leases", interval)
        self.listed = Signal()
        self.listed_version = 0
        self.newest_listed = 0  # The highest resourceVersion of any Lease in the last LIST.
        self._leases = leases
        self._clock = leases.api.clock
        self._changed = Signal()
        self._wake = Signal()
        self._list_wanted = False
        self._unwatched_list_at = -math.inf

    @property
    def main_view(self) -> View:
        return self.views[self.scope.main_group]

    def cause_of(self, doubt: Doubt) -> ApiError | None:
        """The failure of the LISTs, where that is what the doubt comes of."""
        return self.trouble.error if doubt in (Doubt.UNLISTED, Doubt.SILENT) else None

    async def run(self) -> None:
        while True:
            self.turn()
            try:
                await self.list_once()
            except ApiError as error:
                for view in self.views.values():
                    view.list_failed(monotonic())
                await asyncio.sleep(self.trouble.failed(error))
                continue
            self.trouble.succeeded()
            await asyncio.sleep(_REST_INTERVALS * self._interval)
            while not self._list_wanted and (due := self._next_list_at()) > monotonic():
                await self._wake.wait(min(due, monotonic() + self._interval))

    async def close(self) -> None:
        await self._leases.api.close()

    async def list_once(self) -> None:
        sent_at = monotonic()
        for view in self.views.values():
            view.roster.begin_list(sent_at)
        version = newest = 0
        async for leases, version in self._leases.pages(self.scope.selector):  # noqa: B007
            self.turn()
            at = self._clock.instant()
            for lease in leases:
                newest = max(newest, lease.version)
                if view_of_group := self.views.get(self.scope.group_of(lease) or ""):
                    view_of_group.roster.put_listed(lease, at)
        at = self._clock.instant()
        for view in self.views.values():
            view.listed(sent_at, version, at)
        self.listed_version, self.newest_listed = version, newest
        self._list_wanted, self._unwatched_list_at = False, at.now
        self.listed.notify()
        self._changed.notify()

    async def version_to_watch_from(self) -> int:
        """The version of a fresh LIST. A watch that starts there leaves no hole in the view."""
        while monotonic() - self._unwatched_list_at > CURRENT_INTERVALS * self._interval:
            self._list_wanted = True
            self._wake.notify()
            await self.listed.wait()
        self._unwatched_list_at = -math.inf
        return self.listed_version

    def note_event(self, lease: Lease, deleted: bool) -> None:
        at = self._clock.instant()
        group = None if deleted else self.scope.group_of(lease)
        for name, view in self.views.items():
            if name == group:
                view.roster.put(lease, at)
            else:  # Its label may have changed from this group's.
                view.roster.remove(lease.name, lease.version, at.now)
            if not deleted:  # Deletions overtake the renewals that are still inside kopf.
                view.event(lease, at)
        self._changed.notify()

    def note_own_write(self, lease: Lease) -> None:
        if view := self.views.get(lease.group or ""):
            view.roster.put(lease, self._clock.instant())
        self._changed.notify()

    def note_own_deletion(self, lease: Lease) -> None:
        for view in self.views.values():
            view.roster.remove(lease.name, lease.version, monotonic())
        self._changed.notify()

    async def changes(
        self, view: View, also: Callable[[], object] = lambda: None
    ) -> AsyncIterator[None]:
        """Yield at once, and then whenever the members, the doubt or `also()` may have changed."""
        seen = None
        while True:
            now = monotonic()
            if (latest := (view.revision(), view.doubt(now), also())) == seen:
                # Doubt also comes of time passing with no news.
                await self._changed.wait(now + self._interval / 4)
                continue
            seen = latest
            yield
            await rest_after_scan(view, now)

    def _next_list_at(self) -> float:
        return min(view.next_list_at() for view in self.views.values())
