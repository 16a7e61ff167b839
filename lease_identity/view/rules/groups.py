"""A view for each group in a scope. Every update of a view goes through here.

An event updates the view of its own group. The others catch up in a sweep from time to time, so
that the cost of an event does not depend on the number of groups.
"""

import math
from collections.abc import Iterable, Iterator, Set
from typing import Protocol

from lease_identity.hold.rules import Write, WriteProof
from lease_identity.kube.rules import Deleted, Instant
from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import GROUP_LABEL
from lease_identity.runtime import timing
from lease_identity.runtime.text import some_of
from lease_identity.view.rules.room import Room
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.snapshot import NotCurrent
from lease_identity.view.rules.store import LeaseStore, Progress
from lease_identity.view.rules.trials import Trials
from lease_identity.view.rules.trust import NotCurrentReason, OwnWrites, gather, why_not_current
from lease_identity.view.rules.view import View

MOST_GROUPS = 10_000

_SWEEP_SECONDS_PER_GROUP = 0.02
_FEW_GROUPS = 4  # They are swept at each event.


Event = Lease | Deleted


def too_many_groups(namespaces: Iterable[str]) -> str:
    return (
        f"there are more groups than the limit of {MOST_GROUPS:,}, so some are left out in "
        f"{some_of(sorted(namespaces), 3)}; look for what uses the label {GROUP_LABEL} there"
    )


class Follower(Protocol):
    """It needs each update of our own group, in order. A snapshot could skip one."""

    @property
    def is_waiting(self) -> bool:
        """Whether its work depends on the next events."""

    def changed(self, names: Iterable[str], store: LeaseStore, now: float) -> None: ...

    def watched(self, lease: Lease, now: float) -> None: ...

    def listed(self, store: LeaseStore, now: float) -> None: ...

    def list_failed(self, now: float) -> None: ...

    def next_list_at(self, progress: Progress) -> float: ...


class GroupViews:
    def __init__(
        self,
        scope: Scope,
        own: WriteProof | None = None,
        own_holder: str | None = None,
        follower: Follower | None = None,
        *,
        makes_trials: bool = False,
    ) -> None:
        """An instance that holds a Lease gives `own` and `own_holder`. Its group is first."""
        self.scope = scope
        self._follower = follower
        self.progress = Progress(scope.renew_interval)
        self.left_out: set[str] = set()  # The namespaces in which groups did not fit the limit.
        self._left_out_of_this_list: set[str] = set()
        self._makes_trials = makes_trials
        self._own_holder = own_holder
        self._writes = OwnWrites(own) if own else None
        self._room = Room(self._stores_in)
        self._views: dict[GroupKey, View] = {}  # Also for labels that only other software uses.
        self._in_namespace: dict[str, dict[str, View]] = {}
        self._with_workloads: Set[GroupKey] = frozenset()
        self._waiting: dict[GroupKey, float] = {}
        self._dated_again = False
        self._sweep_at = -math.inf
        self.named = [self._add(key, discovered=False) for key in scope.named]

    # Reading

    def __iter__(self) -> Iterator[View]:
        """The groups that exist now."""
        return iter([view for view in self._views.values() if self._exists(view)])

    def get(self, key: GroupKey) -> View | None:
        view = self._views.get(key)
        return view if view is not None and self._exists(view) else None

    def views_in(self, namespace: str) -> Iterable[View]:
        return filter(self._exists, self._in_namespace.get(namespace, {}).values())

    def outage(self, now: float) -> NotCurrent | None:
        """Why no group is current, and why it is not known which groups exist."""
        reason = why_not_current(gather(self.progress, self._writes, now))
        unread = reason in (NotCurrentReason.UNLISTED, NotCurrentReason.SILENT)
        return NotCurrent(reason, self.progress.list_error if unread else None) if reason else None

    def ready_for_trials(self, now: float) -> bool:
        """In an outage a trial proves nothing. After one, most members renew by themselves."""
        if self._writes is None or self._writes.renewals.problem or self.outage(now):
            return False
        gap_end = max(self.progress.gap_end, self._writes.renewals.recovered_at)
        return now >= gap_end + timing.LONGEST_RETRY * self.progress.interval

    def next_list_at(self) -> float:
        if self._writes is not None and self._writes.need_list():
            return self.progress.listed_at
        due_at = min(self.progress.next_list_at(), min(self._waiting.values(), default=math.inf))
        return min(due_at, self._follower.next_list_at(self.progress)) if self._follower else due_at

    # Updates

    def apply(self, event: Event, at: Instant, *, watched: bool = True) -> None:
        """Apply an event from the watch, or else the reply to a write or deletion of our own.

        Such a reply says nothing about other Leases, so it does not move `as_of`.
        """
        # A stamp must not confirm itself, so read the clock before this event corrects it.
        before = self.progress.clock.correct(at)
        view = self._view_for(event) if isinstance(event, Lease) else None
        changed = [view] if view else []
        if view is None or event.name not in view.store.leases:
            changed += self._remove(event, view, at.now)  # Its label may have changed.
        if isinstance(event, Lease):
            if view is not None:
                self._put(view, event, at, watched)
            if watched:
                self.progress.watched(event, before)
        if self._follower is not None:
            self._follower.changed([event.name], self.named[0].store, at.now)
            if watched and isinstance(event, Lease):
                self._follower.watched(event, at.now)
        self._catch_up(changed, at)

    def own_write(self, write: Write, at: Instant) -> None:
        if self._writes is not None:
            self._writes.check_group(write.lease, self.scope.groups[0], at.now)
        self.apply(write.lease, at, watched=False)

    def begin_list(self, now: float) -> None:
        if self._writes is not None:
            self._writes.begin_list()
        self.progress.list_sent_at, self._left_out_of_this_list = now, set()
        for view in self._views.values():
            view.store.begin_list()

    def add_listed(self, leases: Iterable[Lease], at: Instant) -> None:
        for lease in leases:
            if view := self._view_for(lease):
                view.store.put_listed(lease, at)

    def end_list(self, resource_version: int, at: Instant) -> None:
        restored = resource_version < self.progress.listed_resource_version
        for view in self._views.values():
            view.store.end_list(resource_version)
        self.progress.listed(resource_version, at.now)
        if self._follower is not None:
            self._follower.listed(self.named[0].store, at.now)
        caught_up = self._writes is not None and self._writes.end_list()
        if restored or caught_up:  # The Leases are from the past, and their holders are not.
            self.progress.gap_end = at.now
        self._forget_unused()
        self.left_out = set(self._left_out_of_this_list)
        self.set_workloads(self._with_workloads, at)

    def list_failed(self, now: float, error: str) -> None:
        self.progress.list_failed(now, error)
        if self._follower is not None:
            self._follower.list_failed(now)

    def note_gap(self, at: Instant) -> None:
        """Holders may have been unable to renew until now."""
        self.progress.gap_end = at.now
        self._catch_up(self._views.values(), at)

    def set_workloads(self, groups: Set[GroupKey], at: Instant) -> None:
        """These groups have a workload, so they exist even with no Lease."""
        self._with_workloads = groups
        for key in sorted(groups - self._views.keys()):
            self._discover(key)
        self._sweep_at = -math.inf
        self._catch_up((), at)

    def update(self, view: View, at: Instant) -> None:
        """After a trial renewal in this group."""
        if self._views.get(view.key) is view:
            self._catch_up([view], at)

    def _put(self, view: View, lease: Lease, at: Instant, watched: bool) -> None:
        if watched or (writes := self._writes) is None:
            view.store.put(lease, at)
            return
        if lease.stamp is not None:
            self.progress.clock.note(lease.stamp, writes.renewals.latest, at.now)
        view.store.put(lease, at, writes.renewals.latest)
        writes.wrote(lease, view.store)

    def _remove(self, event: Event, kept_in: View | None, now: float) -> list[View]:
        near = self._in_namespace.get(event.namespace, {}).values()
        # A named group also remembers the deletion of a Lease that it has not seen yet.
        views = [
            view
            for view in near
            if view is not kept_in and (event.name in view.store.leases or not view.discovered)
        ]
        for view in views:
            view.store.remove(event.name, event.resource_version, now)
        return views

    def _catch_up(self, changed: Iterable[View], at: Instant) -> None:
        clock, count = self.progress.clock, len(self._views)
        corrected = clock.correct(at)
        # Only once, because apiservers with different clocks would correct it back and forth.
        date_again = clock.known and not self._dated_again and corrected != at
        self._dated_again = clock.known
        if date_again or count <= _FEW_GROUPS or at.now >= self._sweep_at:
            changed = self._views.values()
            longest = timing.POLL * self.progress.interval
            self._sweep_at = at.now + min(longest, _SWEEP_SECONDS_PER_GROUP * count)
        for view in changed:
            if date_again:
                view.store.date_again(corrected)
            view.catch_up(corrected)
            if (until := view.waits_until()) != math.inf:
                self._waiting[view.key] = until
            elif self._waiting:
                self._waiting.pop(view.key, None)

    # Groups come and go

    def _exists(self, view: View) -> bool:
        if not view.discovered or view.store.annotated or view.key in self._with_workloads:
            return True
        return view.store.overflowed  # Ours may be among the Leases that were left out.

    def _view_for(self, lease: Lease) -> View | None:
        if (name := self.scope.group_of(lease)) is None:
            return None
        view = self._in_namespace.get(lease.namespace, {}).get(name)
        return view or self._discover(GroupKey(lease.namespace, name))

    def _discover(self, key: GroupKey) -> View | None:
        if not self.scope.discovers(key):
            return None
        if not self._make_room_for_group(key.namespace):
            self._leave_out(key.namespace)
            return None
        view = self._add(key, discovered=True)
        if key.namespace in self.left_out:  # Its other Leases may have been among them.
            view.store.note_overflow(in_this_list=key.namespace in self._left_out_of_this_list)
        return view

    def _make_room_for_group(self, namespace: str) -> bool:
        """At the limit, a namespace with many more groups gives up a tenth of the room."""
        tenth = MOST_GROUPS // 10
        if namespace in self.left_out:
            return len(self._views) < MOST_GROUPS - tenth
        if len(self._views) < MOST_GROUPS:
            return True
        largest = max(self._in_namespace, key=lambda name: len(self._in_namespace[name]))
        views = [view for view in self._in_namespace[largest].values() if view.discovered]
        if len(views) <= 2 * (len(self._in_namespace.get(namespace, ())) + 1):
            return False
        views.sort(key=self._exists)  # The labels that only other software uses go first.
        for view in views[: max(1, min(tenth, len(views) // 2))]:
            self._forget(view)
        self._leave_out(largest)
        return True

    def _leave_out(self, namespace: str) -> None:
        self.left_out.add(namespace)
        self._left_out_of_this_list.add(namespace)

    def _add(self, key: GroupKey, *, discovered: bool) -> View:
        store = LeaseStore(key.namespace, self.progress, self._room, self._own_holder)
        view = View(key, store, self._writes, discovered=discovered)
        if self._makes_trials and not view.read_only:
            # Our own group is like us. Without its count, we would not be ready and own no keys.
            view.trials = Trials(store, guards_count=key != self.scope.named[0])
        self._views[key] = self._in_namespace.setdefault(key.namespace, {})[key.name] = view
        return view

    def _forget_unused(self) -> None:
        """Only after a LIST, because an older page could otherwise bring a deleted Lease back."""
        for view in [*self._views.values()]:
            if view.store.is_unused and not self._exists(view):
                self._forget(view)

    def _forget(self, view: View) -> None:
        key = view.key
        self._room.resize(view.store, -view.store.size)
        del self._views[key], self._in_namespace[key.namespace][key.name]
        self._waiting.pop(key, None)
        if not self._in_namespace[key.namespace]:
            del self._in_namespace[key.namespace]

    def _stores_in(self, namespace: str) -> list[LeaseStore]:
        return [view.store for view in self._in_namespace[namespace].values()]
