"""What has happened to the members of a group since we last looked."""

from typing import Literal, NamedTuple

from lease_identity.core.lease import Lease
from lease_identity.core.state import ObservedLease, State
from lease_identity.core.view import View

Kind = Literal["joined", "back", "left", "removed", "stale", "expired", "invalid"]


class Change(NamedTuple):
    kind: Kind
    view: View
    lease: Lease
    observed: ObservedLease | None  # None if the Lease is gone.
    state_before: State | None  # None if we have not seen the Lease before.
    lease_before: Lease | None


class _Seen(NamedTuple):
    state: State
    lease: Lease
    was_member: bool  # It has been live or stale, so its deletion is a change.


class ChangeTracker:
    """Call `update` only while the view is current."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.started = False
        self._seen: dict[str, _Seen] = {}
        self._revision: int | None = None

    @property
    def is_behind(self) -> bool:
        return self._revision != self.view.store.revision

    def update(self) -> list[Change]:
        view, before, changes = self.view, self._seen, []
        self._revision, self._seen = view.store.revision, {}
        for name, observed in view.store.leases.items():
            lease, state, old = observed.lease, observed.state(view.as_of), before.pop(name, None)
            is_member = state in (State.LIVE, State.STALE) or (old is not None and old.was_member)
            self._seen[name] = _Seen(state, lease, is_member)
            if old is not None and (old.state, old.lease.down_reason) == (state, lease.down_reason):
                continue
            kind: Kind = ("back" if old else "joined") if state is State.LIVE else _KINDS[state]
            if kind != "joined" or self.started:
                earlier = (old.state, old.lease) if old else (None, None)
                changes.append(Change(kind, view, lease, observed, *earlier))
        for _, old in sorted(before.items()):
            if old.was_member:
                kind = "left" if old.state is State.LIVE else "removed"
                changes.append(Change(kind, view, old.lease, None, old.state, old.lease))
        self.started = True
        return changes


_KINDS: dict[State, Kind] = {
    State.STALE: "stale",
    State.EXPIRED: "expired",
    State.INVALID: "invalid",
}
