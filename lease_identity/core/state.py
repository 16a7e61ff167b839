"""The age of a Lease, and the state that follows from it.

We trust neither the holder's clock nor our wall clock. The time of a renewal is computed once, when
we first see it, from the server's own record of it. After that, its age is measured on our
monotonic clock. Every `..._at` and `..._until` value here is a time on that clock.
"""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.core import timing
from lease_identity.core.lease import Lease


class State(enum.StrEnum):
    LIVE = "live"
    STALE = "stale"
    EXPIRED = "expired"
    INVALID = "invalid"


class Instant(NamedTuple):
    """One moment on our monotonic clock, and on the server's clock if that is known."""

    now: float
    server: float | None

    def local(self, server_time: float | None) -> float | None:
        """Convert a server time to our clock. Never too early, because `server` is never ahead."""
        if server_time is None or self.server is None:
            return None
        return self.now - (self.server - server_time)


@dataclass(slots=True, kw_only=True)
class ObservedLease:
    """A Lease, and what this process has computed about it."""

    lease: Lease
    interval: float  # The holder's interval, or ours if the Lease has no usable one.
    heard_at: float  # When this resourceVersion arrived.
    seen_at: float  # When this renewal first arrived.
    renewed_at: float
    created_at: float
    live_until: float
    expires_at: float  # Infinite for an invalid Lease.

    @property
    def valid(self) -> bool:
        return self.expires_at != math.inf

    def state(self, at: float) -> State:
        if at <= self.live_until:
            return State.LIVE
        if at > self.expires_at:
            return State.EXPIRED
        return State.STALE if self.valid else State.INVALID

    def state_until(self, at: float) -> float:
        """Until when the state at `at` lasts, if there is no renewal."""
        if at <= self.live_until:
            return self.live_until
        return self.expires_at if at <= self.expires_at else math.inf

    def on_time(self, at: float) -> bool:
        return at <= self.live_until and at - self.renewed_at <= timing.ON_TIME * self.interval


def observe(
    lease: Lease,
    before: ObservedLease | None,
    at: Instant,
    our_interval: float,
    *,
    ours: bool = False,
) -> ObservedLease:
    """Compute the times of a Lease that was just read. `before` is its previous version, if any."""
    if before is not None and _renewal(before.lease) == _renewal(lease):
        seen_at, renewed_at = before.seen_at, before.renewed_at
    else:
        seen_at, renewed_at = at.now, _renewed_at(lease, at, ours)

    interval = our_interval
    live_until, expires_at = -math.inf, math.inf
    if lease.renewed is not None and lease.duration is not None:
        if lease.interval and timing.LIVE * lease.interval <= lease.duration:
            interval = lease.interval
        live_until = renewed_at + min(timing.LIVE * interval, lease.duration)
        claimed_at = at.local(lease.renewed)
        expires_at = lease.duration + min(
            renewed_at, math.inf if claimed_at is None else claimed_at
        )

    created_at = date_whole_second(lease.created, at)
    return ObservedLease(
        lease=lease,
        interval=interval,
        heard_at=at.now,
        seen_at=seen_at,
        renewed_at=renewed_at,
        created_at=seen_at if created_at is None else created_at,
        live_until=live_until,
        expires_at=expires_at,
    )


def date_whole_second(server_time: float | None, at: Instant) -> float | None:
    """The latest moment that a past server time, rounded down to the second, can mean."""
    local = at.local(server_time)
    return None if local is None else min(at.now, local + 1)


def _renewal(lease: Lease) -> tuple[str, str, str | None]:
    return lease.uid, lease.holder, lease.renew_time


def _renewed_at(lease: Lease, at: Instant, ours: bool) -> float:
    stamped_at = date_whole_second(lease.stamp, at)
    renewed_at = at.now if stamped_at is None else stamped_at
    # A Lease that was created by hand or restored has a recent server time, but no running holder.
    claimed_at = at.local(lease.renewed)
    if lease.never_renewed and not ours and claimed_at is not None:
        return min(renewed_at, claimed_at)
    return renewed_at
