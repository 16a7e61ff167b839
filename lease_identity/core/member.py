"""A member as users see it: in `status`, the library and the local API."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lease_identity.core.state import ObservedLease, State


@dataclass(frozen=True, slots=True, kw_only=True)
class Member:
    """One Lease of a group. Two members are equal if they differ only by renewals."""

    name: str
    hostname: str
    state: State
    labels: Mapping[str, str] = field(hash=False)
    """The Lease's labels, without the group label and the hostname label."""
    holder: str
    age_seconds: float | None = field(compare=False)
    """The time since the last renewal; None for an invalid Lease."""
    expires_in_seconds: float | None = field(compare=False)
    """The time until the Lease expires: negative after it has expired, None if it is invalid."""
    renew_time: str | None = field(compare=False)
    """The Lease's `renewTime` as stored, by the holder's clock."""
    lease_duration_seconds: int | None = field(compare=False)
    clock_offset_seconds: float | None = field(compare=False)
    """The holder's clock minus the server's, in whole seconds; None until its first renewal."""


def describe(observed: ObservedLease, at: float) -> Member:
    lease = observed.lease
    offset = None
    if lease.renewed is not None and lease.stamp is not None and not lease.never_renewed:
        # The server's time is rounded down to the second, and is taken after the request was sent.
        # So a correct clock gives a value between -1 and 1.
        offset = float(int(lease.renewed - lease.stamp))
    return Member(
        name=lease.name,
        hostname=lease.hostname,
        state=observed.state(at),
        labels=dict(lease.labels),
        holder=lease.holder,
        age_seconds=max(0.0, at - observed.renewal.at) if observed.valid else None,
        expires_in_seconds=_expires_at(observed, at) - at if observed.valid else None,
        renew_time=lease.renew_time,
        lease_duration_seconds=lease.duration,
        clock_offset_seconds=offset,
    )


def _expires_at(observed: ObservedLease, at: float) -> float:
    # A live Lease has not expired, even if the holder's clock is behind and its renewTime is old.
    if observed.state(at) is State.LIVE:
        return max(observed.live_until, observed.expires_at)
    return observed.expires_at


def count_states(states: Iterable[State]) -> dict[State, int]:
    return dict.fromkeys(State, 0) | Counter(states)


def summarize(counts: Mapping[State, int]) -> str:
    """`2 live, 1 stale`: the live count, and each other count that is not 0."""
    return ", ".join(
        f"{count} {state}" for state, count in counts.items() if count or state is State.LIVE
    )
