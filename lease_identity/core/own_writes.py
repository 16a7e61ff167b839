"""Whether the API shows us our own renewals. If it does not, it is hiding those of others too.

With etcd 3.5, an apiserver answers a consistent LIST from its watch cache. If etcd is restored from
a backup while that apiserver runs, the cache stays in the past although writes succeed.
"""

from typing import NamedTuple

from lease_identity.core.lease import Lease
from lease_identity.core.renewals import Renewals
from lease_identity.core.store import LeaseStore


class _Write(NamedTuple):
    lease: Lease
    store: LeaseStore

    def is_shown(self) -> bool | None:
        """None if the store has no Lease of ours: someone may have deleted it or taken it."""
        observed = self.store.leases.get(self.lease.name)
        if observed is None or observed.lease.holder != self.lease.holder:
            return None
        return (observed.lease.renewed or 0) >= (self.lease.renewed or 0)


class OwnWrites:
    def __init__(self, renewals: Renewals) -> None:
        self.renewals = renewals
        self._missing = False
        self._latest: _Write | None = None
        self._before_list: _Write | None = None

    def prove_outdated(self, now: float) -> bool:
        # A holder that is paused or displaced makes no write that could end this.
        return self._missing and self.renewals.on_time(now)

    def need_list(self) -> bool:
        return self._missing and self._latest is not self._before_list

    def wrote(self, lease: Lease, store: LeaseStore) -> None:
        """The store was just given this reply. It refuses a version that it takes for old."""
        self._latest = _Write(lease, store)
        self._missing |= not self._latest.is_shown()

    def begin_list(self) -> None:
        self._before_list = self._latest

    def end_list(self) -> bool:
        """Return whether this LIST has our renewal, after earlier ones did not."""
        if (write := self._before_list) is None:
            return False
        was_missing, shown = self._missing, write.is_shown()
        if write.store.progress.listed_version < write.lease.version:
            self._missing = True
        elif shown:
            self._missing = False
        return was_missing and not self._missing
