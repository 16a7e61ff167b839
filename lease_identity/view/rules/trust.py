"""When a view is current: one table, from the evidence to the reason why it is not."""

import enum
import math
from typing import NamedTuple

from lease_identity.hold.rules import Standing, WriteProof
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.store import LeaseStore, Progress


class NotCurrentReason(enum.StrEnum):
    UNLISTED = "the Leases have not been listed yet"
    SILENT = "there has been no update from the API"
    REFUSED = "our own renewals are failing, so those of other members may be failing too"
    RELABELLED = "admission changes the group label of our own Lease, so members may be missing"
    OUTDATED = (
        "the API lists the Leases without our latest renewal; "
        "if etcd was restored from a backup, restart the apiservers"
    )
    TRIAL_FAILED = "a dry-run renewal of a silent member's Lease fails, so that member may be alive"
    CLOCKS = "the clocks disagree, and the members still have time to renew"
    SETTLING = "the API is back, and the members still have time to renew"
    PARTIAL = "the group has more Leases than the view can hold"
    UNTRIED = "it is not known yet whether a silent member's Lease can be renewed"


class Evidence(NamedTuple):
    """What an instance knows at one moment. The defaults are those of a view that is current."""

    # About every group.
    listed: bool = True
    silent: bool = False
    own_writes: Standing | None = None  # None if we hold no Lease.
    relabelled: bool = False
    own_write_missing: bool = False
    # About one group.
    trial_failed: bool = False
    settling: bool = False
    in_doubt: bool = False
    overflowed: bool = False
    untried: bool = False


def why_not_current(evidence: Evidence) -> NotCurrentReason | None:
    """The first row that applies gives the reason."""
    own = evidence.own_writes
    table = (
        (not evidence.listed, NotCurrentReason.UNLISTED),
        (evidence.silent, NotCurrentReason.SILENT),
        (own in (Standing.REFUSED, Standing.UNTRIED), NotCurrentReason.REFUSED),
        (evidence.relabelled, NotCurrentReason.RELABELLED),
        # A holder that is paused or displaced makes no write that could end this.
        (evidence.own_write_missing and own is Standing.WORKING, NotCurrentReason.OUTDATED),
        (evidence.trial_failed, NotCurrentReason.TRIAL_FAILED),
        (evidence.settling, NotCurrentReason.SETTLING),
        (evidence.in_doubt, NotCurrentReason.CLOCKS),
        (evidence.overflowed, NotCurrentReason.PARTIAL),
        (evidence.untried, NotCurrentReason.UNTRIED),
    )
    for applies, reason in table:
        if applies:
            return reason
    return None


def gather(
    progress: Progress, writes: "OwnWrites | None", now: float, **about_members: bool
) -> Evidence:
    return Evidence(
        listed=progress.listed_at != -math.inf,
        silent=progress.is_silent(now),
        own_writes=writes.renewals.standing(now) if writes else None,
        relabelled=writes is not None and now < writes.relabelled_until,
        own_write_missing=writes is not None and writes.missing,
        **about_members,
    )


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
    """Whether the view shows our own renewals. If not, it may not show the others either."""

    def __init__(self, renewals: WriteProof) -> None:
        self.renewals = renewals
        self.missing = False
        self.relabelled_until = -math.inf
        self._latest: _Write | None = None
        self._before_list: _Write | None = None

    def need_list(self) -> bool:
        return self.missing and self._latest is not self._before_list

    def check_group(self, lease: Lease, group: str, now: float) -> None:
        if lease.group != group:
            self.relabelled_until = math.inf
        elif self.relabelled_until == math.inf:  # The others come back with their next renewal.
            self.relabelled_until = now + timing.ON_TIME * self.renewals.interval

    def wrote(self, lease: Lease, store: LeaseStore) -> None:
        """The store was just given this reply. It refuses a version that it takes for old."""
        self._latest = _Write(lease, store)
        self.missing = self.missing or not self._latest.is_shown()

    def begin_list(self) -> None:
        self._before_list = self._latest

    def end_list(self) -> bool:
        """Return whether this LIST has our renewal, after earlier ones did not."""
        if (write := self._before_list) is None:
            return False
        was_missing, shown = self.missing, write.is_shown()
        if write.store.progress.listed_resource_version < write.lease.resource_version:
            self.missing = True
        elif shown:
            self.missing = False
        return was_missing and not self.missing
