"""The age of a Lease, and the state that follows from it.

A renewal is dated once, when we first see it (`dating.py`). After that, its age is measured on our
monotonic clock. Every `..._at` and `..._until` value here is a time on that clock.
"""

import enum
import math
from dataclasses import dataclass

from lease_identity.kube.rules import Instant
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.view.rules.dating import (
    AgeLimits,
    Renewal,
    date_after_silence,
    date_by_timestamps,
    date_watched,
)


class State(enum.StrEnum):
    LIVE = "live"
    STALE = "stale"
    EXPIRED = "expired"
    INVALID = "invalid"


@dataclass(slots=True, kw_only=True)
class ObservedLease:
    """A Lease, and what this process has computed about it."""

    lease: Lease
    interval: float  # The holder's interval, or ours if the Lease has no usable one.
    heard_at: float  # When this resourceVersion arrived.
    renewal: Renewal
    created_at: float
    live_until: float
    expires_at: float  # Infinite for an invalid Lease.

    @property
    def valid(self) -> bool:
        return self.expires_at != math.inf

    def state(self, at: float) -> State:
        if at <= self.live_until:
            # A note leaves `live_until` as it is, so that it cannot make a Lease expire sooner.
            return State.STALE if self.lease.down else State.LIVE
        if at > self.expires_at:
            return State.EXPIRED
        return State.STALE if self.valid else State.INVALID

    def state_until(self, at: float) -> float:
        """Until when the state at `at` lasts, if there is no renewal."""
        if at <= self.live_until:
            return self.live_until
        return self.expires_at if at <= self.expires_at else math.inf

    def on_time(self, at: float) -> bool:
        recent = at - self.renewal.at <= timing.ON_TIME * self.interval
        return recent and at <= self.live_until and not self.lease.down

    def shown(self, at: float) -> tuple[object, ...]:
        """What a watcher is told about. A renewal, with its stats, does not change this."""
        lease, profile = self.lease, self.lease.profile
        published = profile.pod, profile.address, profile.packed_data, profile.draining
        identity = lease.hostname, lease.holder, lease.group, lease.labels
        return identity, published, lease.down, self.state(at)


def observe(
    lease: Lease,
    before: ObservedLease | None,
    at: Instant,
    our_interval: float,
    *,
    since: float | None = None,
    ours: bool = False,
) -> ObservedLease:
    """Compute the times of a Lease that was just read. `before` is its previous version, if any.

    If we know that a new renewal was not there yet at some moment, `since` is that moment.
    """
    duration = lease.duration or math.inf
    stated = lease.interval if lease.duration else None
    interval = stated if stated and stated < duration else our_interval
    limits = AgeLimits(timing.ON_TIME * interval, min(timing.LIVE * interval, duration), duration)

    if before is not None and before.lease.uid != lease.uid:
        before = None
    if before is not None and before.lease.has_renewal_of(lease):
        renewal = before.renewal
    elif since is None:
        renewal = date_by_timestamps(lease, at, limits, ours)
    else:
        recent = at.now - since <= timing.CURRENT * our_interval
        date = date_watched if recent else date_after_silence
        renewal = date(lease, before.lease if before else None, at, since, limits, ours)

    live_until, expires_at = -math.inf, math.inf
    if lease.renewed is not None and lease.duration is not None:
        live_until = -math.inf if lease.released else renewal.at + limits.live
        expires_at = min(renewal.at, renewal.claimed_at) + duration

    created_at = before.created_at if before else at.whole_second(lease.created)
    return ObservedLease(
        lease=lease,
        interval=interval,
        heard_at=at.now,
        renewal=renewal,
        created_at=at.now if created_at is None else created_at,
        live_until=live_until,
        expires_at=expires_at,
    )
