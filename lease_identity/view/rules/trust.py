"""The Leases of one group, and whether they can be trusted.

States are judged at the time of the last update from the API (`as_of`), so an API that is silent
makes no member stale. Ask `not_current_reason` before you publish a number, and publish none if
there is a reason. Only updates change a view. Reading it changes nothing.
"""

import enum
from typing import NamedTuple

from lease_identity.hold.rules import Renewals
from lease_identity.lease.lease import Lease
from lease_identity.view.rules.store import LeaseStore


class NotCurrentReason(enum.StrEnum):
    UNLISTED = "the Leases have not been listed yet"
    SILENT = "there has been no update from the API"
    REFUSED = "our own renewals are failing, so those of other members may be failing too"
    OUTDATED = (
        "the API lists the Leases without our latest renewal; "
        "if etcd was restored from a backup, restart the apiservers"
    )
    UNPROVEN = "it is not known yet whether Leases can be renewed in its namespace"
    REFUSED_THERE = "a dry-run renewal in its namespace fails, so real ones may be failing too"
    CLOCKS = "the clocks disagree, and the members still have time to renew"
    SETTLING = "the API is back, and the members still have time to renew"
    PARTIAL = "the group has more Leases than the view can hold"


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
        if write.store.progress.listed_version < write.lease.resource_version:
            self._missing = True
        elif shown:
            self._missing = False
        return was_missing and not self._missing
