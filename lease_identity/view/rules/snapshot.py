"""A group at one moment. Only `Current` has members, so no number can come from an old view.

A snapshot never changes, and any thread may keep one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from lease_identity.lease.lease import read_time
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.state import ObservedLease, State
from lease_identity.view.rules.trust import NotCurrentReason

A = TypeVar("A")
B = TypeVar("B")

_STATES = tuple(State)


class Counts(NamedTuple):
    leases: dict[State, int]
    on_time: int
    max_overdue: float
    versions: set[str]  # Of the members that have not ended.
    # By the holders' clocks, so that all instances give the same value.
    last_join: float | None
    last_loss: float | None  # The last renewal of a member that went silent without stopping.


@dataclass(frozen=True, slots=True)
class NotCurrent:
    reason: NotCurrentReason
    cause: str | None = None  # The error of the last request, or how the clocks disagree.

    def __str__(self) -> str:
        return f"{self.reason} ({self.cause})" if self.cause else str(self.reason)


@dataclass(frozen=True, slots=True)
class Current:
    leases: Mapping[str, ObservedLease]
    as_of: float  # States are judged at this moment, so an API that is silent makes nobody stale.
    until: float  # Without an update from the API, it is not current after this.
    revision: int  # While this stays the same, the members differ only by renewals.
    discovered: bool

    def by_name(self) -> list[ObservedLease]:
        return [self.leases[name] for name in sorted(self.leases)]

    def members(self) -> list[Member]:
        """Sorted by name."""
        return [describe(each, self.as_of) for each in self.by_name()]

    def counts(self) -> Counts:
        at, states = self.as_of, dict.fromkeys(_STATES, 0)
        on_time, earliest_expiry, versions = 0, at, set[str]()
        last_join = last_loss = ""  # The API gives all times in one format, which sorts as text.
        for observed in self.leases.values():
            lease, state = observed.lease, observed.state(at)
            states[state] += 1
            last_join = max(last_join, lease.acquire_time or "")
            if not lease.ended and (version := lease.version):
                versions.add(version)
            if state is State.LIVE:
                on_time += observed.on_time(at)
                continue
            if lease.annotated or not self.discovered:
                earliest_expiry = min(earliest_expiry, observed.expires_at)
            if not lease.stopped_cleanly:
                last_loss = max(last_loss, lease.renew_time or "")
        times = read_time(last_join), read_time(last_loss)
        return Counts(states, on_time, at - earliest_expiry, versions, *times)

    def has_members_of(self, other: "Current") -> bool:
        """Of the same view. A renewal does not count as a change."""

        def same(before: ObservedLease, after: ObservedLease) -> bool:
            return before.shown(other.as_of) == after.shown(self.as_of)

        return self.revision == other.revision or not any(diff(other.leases, self.leases, same))


Snapshot = Current | NotCurrent


def still(snapshot: Snapshot, now: float) -> Snapshot:
    """After the process was frozen, a reader may run before the next snapshot is made."""
    too_old = isinstance(snapshot, Current) and now > snapshot.until
    return NotCurrent(NotCurrentReason.SILENT) if too_old else snapshot


def reason_of(snapshot: Snapshot) -> NotCurrentReason | None:
    return snapshot.reason if isinstance(snapshot, NotCurrent) else None


def explain_not_current(why: object, group: str = "") -> str:
    return f"the view {f'of group {group} ' if group else ''}is not current: {why}"


class Diff(NamedTuple):
    changed: list[str]  # Or new.
    gone: list[str]


def diff(before: Mapping[str, A], after: Mapping[str, B], same: Callable[[A, B], bool]) -> Diff:
    return Diff(
        [name for name, new in after.items() if name not in before or not same(before[name], new)],
        [name for name in before if name not in after],
    )
