"""Which Leases `prune` deletes, and what it must see first."""

from collections.abc import Collection

from lease_identity.core import timing
from lease_identity.core.state import ObservedLease, State


def why_prunable(observed: ObservedLease, at: float, names: Collection[str]) -> str | None:
    """`ended`, or else the state of a Lease to delete. With `names`, only those are deleted."""
    lease, state = observed.lease, observed.state(at)
    if state is State.LIVE or (names and lease.name not in names):
        return None
    if lease.ended:
        return "ended"
    return state if names or state is State.EXPIRED else None


def silence_needed(observed: ObservedLease) -> float:
    """How long the Lease must stay without a renewal, while it can be written.

    A Lease also expires if the API refuses its renewals. A holder that runs then retries this soon.
    """
    return 0 if observed.lease.ended else timing.SETTLE * observed.interval
