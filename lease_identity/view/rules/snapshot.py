"""The numbers that describe a group."""

from collections.abc import Iterable
from dataclasses import dataclass

from lease_identity.lease.lease import read_time
from lease_identity.view.rules.state import ObservedLease, State


@dataclass(frozen=True)
class Counts:
    leases: dict[State, int]
    on_time: int
    max_overdue: float
    versions: set[str]  # Of the members that have not ended.
    # By the holders' clocks, so that all instances give the same value.
    last_join: float | None
    last_loss: float | None  # The last renewal of a member that went silent without stopping.


def count(leases: Iterable[ObservedLease], at: float, *, only_ours_overdue: bool) -> Counts:
    states = dict.fromkeys(State, 0)
    on_time, earliest_expiry, versions = 0, at, set[str]()
    last_join = last_loss = ""  # The API gives all times in one format, which sorts as text.
    for observed in leases:
        lease, state = observed.lease, observed.state(at)
        states[state] += 1
        last_join = max(last_join, lease.acquire_time or "")
        if not lease.ended and (version := lease.version):
            versions.add(version)
        if state is State.LIVE:
            on_time += observed.on_time(at)
            continue
        if lease.annotated or not only_ours_overdue:
            earliest_expiry = min(earliest_expiry, observed.expires_at)
        if not lease.stopped_cleanly:
            last_loss = max(last_loss, lease.renew_time or "")
    times = read_time(last_join), read_time(last_loss)
    return Counts(states, on_time, at - earliest_expiry, versions, *times)
