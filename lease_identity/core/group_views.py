"""A view for each group in a scope. Every update of a view goes through here."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lease_identity.core.lease import Lease
from lease_identity.core.own_writes import OwnWrites
from lease_identity.core.renewals import Renewals
from lease_identity.core.scope import Scope
from lease_identity.core.server_time import Instant, StampClock
from lease_identity.core.store import LeaseStore
from lease_identity.core.view import View


class Deleted(NamedTuple):
    """This version of the Lease is gone, and so are all earlier versions."""

    name: str
    version: int


Event = Lease | Deleted


class GroupViews:
    def __init__(
        self, scope: Scope, own: Renewals | None = None, own_holder: str | None = None
    ) -> None:
        """`own` and `own_holder` describe this instance's Lease, if it holds one."""
        interval = scope.renew_interval
        self._clock = StampClock()
        self._dated_again = False
        self._writes = OwnWrites(own) if own else None
        self.by_group: Mapping[str, View] = {
            group: View(LeaseStore(interval, self._clock, own_holder), interval, self._writes)
            for group in scope.groups
        }
        self.scope = scope

    def next_list_at(self) -> float:
        return min(view.next_list_at() for view in self.by_group.values())

    def apply(self, event: Event, at: Instant, *, watched: bool = True) -> None:
        """Apply an event from the watch, or else the reply to a write or deletion of our own.

        Such a reply says nothing about other Leases, so it does not move `as_of`.
        """
        group, sent_at = None, None
        # One stamp must not vouch for itself, so read the clock before this event corrects it.
        before = self._clock.correct(at)
        if isinstance(event, Lease):
            group = self.scope.group_of(event)
            if not watched and self._writes is not None:
                sent_at = self._writes.renewals.latest
                if event.stamp is not None:
                    self._clock.note(event.stamp, sent_at, at.now)
        for name, view in self.by_group.items():
            if isinstance(event, Lease) and name == group:
                view.store.put(event, at, sent_at)
                if not watched and self._writes is not None:
                    self._writes.wrote(event, view.store)
            else:  # It was deleted, or its label may have changed from this group to another.
                view.store.remove(event.name, event.version, at.now)
            if watched and isinstance(event, Lease):
                view.watched(event, before)
        self._finish_update(at)

    def begin_list(self, now: float) -> None:
        if self._writes is not None:
            self._writes.begin_list()
        for view in self.by_group.values():
            view.store.begin_list(now)

    def add_listed(self, leases: Iterable[Lease], at: Instant) -> None:
        for lease in leases:
            if view := self.by_group.get(self.scope.group_of(lease) or ""):
                view.store.put_listed(lease, at)

    def end_list(self, version: int, at: Instant) -> None:
        views = self.by_group.values()
        restored = any(version < view.store.listed_version for view in views)
        for view in views:
            view.store.end_list(version)
            view.listed(at)
        caught_up = self._writes is not None and self._writes.end_list()
        if restored or caught_up:  # The Leases are from the past, and their holders are not.
            for view in views:
                view.note_gap(at.now)
        self._finish_update(at)

    def list_failed(self, now: float) -> None:
        for view in self.by_group.values():
            view.list_failed(now)

    def _finish_update(self, at: Instant) -> None:
        corrected = self._clock.correct(at)
        # Only once, because apiservers with different clocks would correct it back and forth.
        first_proof = self._clock.known and not self._dated_again
        self._dated_again = self._clock.known
        for view in self.by_group.values():
            if first_proof and corrected != at:
                view.store.date_again(corrected)
            view.finish_update(corrected)
