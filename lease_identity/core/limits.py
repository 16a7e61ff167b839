"""How much one instance keeps in memory, and which group loses its count at the limit."""

from collections.abc import Iterable

from lease_identity.core.store import LeaseStore

MOST_LEASES_IN_GROUP = 50_000
MOST_LEASES = 100_000
MOST_GROUPS = 10_000


def describe_lease_limits() -> str:
    return f"the limit of {MOST_LEASES_IN_GROUP:,} in a group, or {MOST_LEASES:,} in all"


def too_many_groups() -> str:
    return (
        f"there are more groups than the limit of {MOST_GROUPS:,}, so some are left out; "
        "use --all-groups in each namespace instead of -A"
    )


def make_room(store: LeaseStore, total: int, stores: Iterable[LeaseStore]) -> bool:
    """Whether `store` may take one more Lease. If all are full, a much larger group gives way."""
    if len(store.leases) >= MOST_LEASES_IN_GROUP:
        return False
    if total < MOST_LEASES:
        return True
    if store.overflowed:  # It has no count anyway.
        return False
    largest = max(stores, key=lambda each: len(each.leases))
    # Between groups of similar size, the loss would only move around.
    if len(largest.leases) <= max(MOST_LEASES // 100, 2 * len(store.leases)):
        return False
    largest.shed()
    return True
