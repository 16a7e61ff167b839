"""A view for each group in a scope. Every update of a view goes through here."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lease_identity.core.lease import Lease
from lease_identity.core.renewals import Renewals
from lease_identity.core.scope import Scope
from lease_identity.core.state import Instant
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
        self.by_group: Mapping[str, View] = {
            group: View(LeaseStore(interval, own_holder), interval, own) for group in scope.groups
        }
        self.scope = scope

    def next_list_at(self) -> float:
        return min(view.next_list_at() for view in self.by_group.values())

    def apply(self, event: Event, at: Instant, *, watched: bool = True) -> None:
        """Apply an event from the watch, or else the reply to a write or deletion of our own.

        Such a reply says nothing about other Leases, so it does not move `as_of`.
        """
        group = self.scope.group_of(event) if isinstance(event, Lease) else None
        for name, view in self.by_group.items():
            if isinstance(event, Lease) and name == group:
                view.store.put(event, at)
            else:  # It was deleted, or its label may have changed from this group to another.
                view.store.remove(event.name, event.version, at.now)
            if watched and isinstance(event, Lease):
                view.watched(event, at)
            view.finish_update(at)

    def begin_list(self, now: float) -> None:
        for view in self.by_group.values():
            view.store.begin_list(now)

    def add_listed(self, leases: Iterable[Lease], at: Instant) -> None:
        for lease in leases:
            if view := self.by_group.get(self.scope.group_of(lease) or ""):
                view.store.put_listed(lease, at)

    def end_list(self, version: int, at: Instant) -> None:
        for view in self.by_group.values():
            view.store.end_list(version)
            view.listed(at)
            view.finish_update(at)

    def list_failed(self, now: float) -> None:
        for view in self.by_group.values():
            view.list_failed(now)
