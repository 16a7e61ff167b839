"""The memory that the stores of an instance share. One tenant must not take that of the others."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from lease_identity.lease.lease import Lease

MOST_LEASES_IN_GROUP = 50_000
MOST_BYTES_IN_NAMESPACE = 96 * 2**20
MOST_BYTES = 176 * 2**20

# Estimates, without their text.
_LEASE_BYTES, _POD_BYTES, _LABEL_BYTES = 1400, 300, 180


def size_of(lease: Lease) -> int:
    """About how many bytes a store needs for it."""
    profile = lease.profile
    size = _LEASE_BYTES + len(profile.packed_data) + len(lease.name) + len(lease.stats or "")
    size += text_size(lease.hostname) + text_size(lease.holder) + len(profile.address or "")
    size += text_size(profile.key_report or "")
    if profile.pod is not None:
        size += _POD_BYTES + len(profile.pod.name)
    if lease.down is not None:
        size += text_size(lease.down.reason + lease.down.message)
    for key, value in lease.labels:
        size += _LABEL_BYTES + len(key) + len(value)
    return size


def text_size(text: str) -> int:
    """One emoji makes Python use four bytes for every character."""
    return len(text) if text.isascii() else 4 * len(text)


def describe_lease_limits() -> str:
    return (
        f"the limit of {MOST_LEASES_IN_GROUP:,} in a group, {MOST_BYTES_IN_NAMESPACE >> 20} MiB "
        f"in a namespace, or {MOST_BYTES >> 20} MiB in all"
    )


class Store(Protocol):
    namespace: str
    size: int
    overflowed: bool

    def shed(self, size: int) -> None: ...


@dataclass(slots=True)
class _Share:
    """What one namespace takes."""

    size: int = 0
    largest: Store | None = None


class Room:
    """If it is full, a much larger one gives way. Between equals, the loss would only move."""

    def __init__(self, stores_in: Callable[[str], Iterable[Store]]) -> None:
        self.size = 0
        self._stores_in = stores_in
        self._shares: dict[str, _Share] = {}

    def resize(self, store: Store, change: int) -> None:
        share = self._shares.get(store.namespace) or _Share()
        self._shares[store.namespace] = share
        store.size += change
        share.size += change
        self.size += change
        if not share.size:
            del self._shares[store.namespace]
        elif share.largest is None or store.size > share.largest.size:
            share.largest = store

    def admits(self, store: Store, size: int, leases: int) -> bool:
        """Whether `store` may grow by `size`, and then have this many Leases."""
        share = self._shares.get(store.namespace) or _Share()
        full_there = share.size + size > MOST_BYTES_IN_NAMESPACE
        if leases > MOST_LEASES_IN_GROUP:
            return False
        if not full_there and self.size + size <= MOST_BYTES:
            return True
        if store.overflowed:  # It has no count anyway.
            return False
        if not full_there:
            namespace = max(self._shares, key=lambda name: self._shares[name].size)
            if self._shares[namespace].size > 2 * (share.size + size):
                return self._free(namespace, self._shares[namespace].size // 10)
        if share.largest and share.largest.size > max(share.size // 100, 2 * (store.size + size)):
            return self._free(store.namespace, share.largest.size // 10)
        return False

    def _free(self, namespace: str, size: int) -> bool:
        goal = self.size - size
        stores = sorted(self._stores_in(namespace), key=lambda each: each.size, reverse=True)
        for store in stores:
            if self.size > goal:
                store.shed(self.size - goal)
        if share := self._shares.get(namespace):
            share.largest = max(stores, key=lambda each: each.size)
        return True
