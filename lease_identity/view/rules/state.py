"""The age of a Lease, and the state that follows from it.

A renewal is dated once, when we first see it. After that, its age is measured on our monotonic
clock. Every `..._at` and `..._until` value here is a time on that clock.

What we saw happen outranks every timestamp. Such a renewal is dated between the last moment when it
was not there yet, and now. Any other renewal is dated by its timestamps, and is in doubt if they
contradict each other.
"""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.kube.rules import CLOCK_TOLERANCE, Instant
from lease_identity.lease.durations import format_age
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing


class AgeLimits(NamedTuple):
    """The ages at which a Lease is no longer on time, is no longer live, and has expired."""

    on_time: float
    live: float
    duration: float

    def passed(self, age: float) -> int:
        return sum(age > limit for limit in self)


@dataclass(slots=True, kw_only=True)
class Renewal:
    """One value of `renewTime`, placed on our monotonic clock."""

    seen_at: float  # When it first arrived.
    at: float
    claimed_at: float  # When the holder says that it happened; infinite if that does not count.
    watched: bool  # We saw it happen.
    back_dated: bool  # Someone wrote an old time, and there is no sign of a running holder.
    doubt: str | None = None  # How the sources of time contradict each other.


def date_watched(
    lease: Lease, before: Lease | None, at: Instant, since: float, limits: AgeLimits, ours: bool
) -> Renewal:
    """A renewal that was not there at `since`. `before` is the version that it replaced."""
    written = lease.stamp
    if written is not None:
        if before is None:  # A backup tool creates a Lease with its old stamp.
            written = max(written, lease.created or written)
        latest = written + 1 + at.now - since
        at = Instant(at.now, min(max(at.server or written, written), latest))
    renewed_at = at.whole_second(written)
    # A holder that moves renewTime forward is running, so its clock no longer matters.
    running = ours or (before is not None and (lease.renewed or 0) > (before.renewed or math.inf))
    claimed_at = math.inf if running else _claimed_at(lease, at)
    return Renewal(
        seen_at=at.now,
        at=min(
            at.now if renewed_at is None else renewed_at,
            claimed_at if lease.never_renewed else math.inf,
        ),
        claimed_at=claimed_at,
        watched=True,
        back_dated=not running and _is_back_dated(lease, before or lease, limits),
    )


def date_by_timestamps(lease: Lease, at: Instant, limits: AgeLimits, ours: bool) -> Renewal:
    """A renewal that was already there when we first looked."""
    # A Lease that was created by hand or restored has a recent stamp, but no running holder.
    believe_holder = lease.never_renewed and not ours
    clocks = at.by_each_clock()
    written = lease.renewed if lease.stamp is None else lease.stamp
    clock = _first_clock_after(written, clocks)
    if clock is None:
        clock, believe_holder = _first_clock_after(lease.renewed, clocks), True

    renewed_at = at.now if clock is None else _renewed_at(lease, clock, believe_holder)
    return Renewal(
        seen_at=at.now,
        at=renewed_at,
        claimed_at=math.inf if clock is None or ours else _claimed_at(lease, clock),
        watched=False,
        back_dated=_is_back_dated(lease, lease, limits),
        doubt=_doubt(lease, at, at.now - renewed_at, limits, believe_holder),
    )


def date_after_silence(
    lease: Lease, before: Lease | None, at: Instant, since: float, limits: AgeLimits, ours: bool
) -> Renewal:
    """A renewal that was not there at `since`, but that is so long ago that it proves little."""
    renewal = date_watched(lease, before, at, since, limits, ours)
    renewal.doubt = _doubt(lease, at, at.now - renewal.at, limits, believe_holder=False)
    return renewal


def _first_clock_after(time: float | None, clocks: list[Instant]) -> Instant | None:
    return next((clock for clock in clocks if not clock.is_before(time or 0)), None)


def _renewed_at(lease: Lease, at: Instant, believe_holder: bool) -> float:
    stamped_at = at.whole_second(lease.stamp)
    claimed_at = _claimed_at(lease, at) if believe_holder else math.inf
    return min(at.now if stamped_at is None else stamped_at, claimed_at)


def _claimed_at(lease: Lease, at: Instant) -> float:
    claimed_at = at.local(lease.renewed)
    return math.inf if claimed_at is None else claimed_at


def _is_back_dated(lease: Lease, before: Lease, limits: AgeLimits) -> bool:
    """An old time may also come from a holder whose clock is behind, or was just set back."""
    written = max(lease.stamp or 0, lease.created or 0)
    was_old = lease.renewed is None or written - lease.renewed > limits.live
    return was_old and (before.never_renewed or lease.renewed_by_other)


def _doubt(
    lease: Lease, at: Instant, age: float, limits: AgeLimits, believe_holder: bool
) -> str | None:
    """Only a contradiction that could change what we report is a reason for doubt."""
    if lease.renewed is None or lease.duration is None or lease.released:
        return None
    if at.server is None:
        return "the replies of the API have no Date header"
    if at.is_before(written := lease.renewed if lease.stamp is None else lease.stamp):
        return f"a renewal is dated {format_age(written - at.server)} after the API's present time"
    for other, clock in zip(at.others, at.by_each_clock()[1:], strict=True):
        if limits.passed(at.now - _renewed_at(lease, clock, believe_holder)) != limits.passed(age):
            gap = format_age(abs(other - at.server))
            return f"the API's Date header, its stamps and our clock differ by up to {gap}"
    # The apiserver that took the write may be behind the one that answers us.
    if age > limits.on_time and any(
        not clock.is_before(lease.renewed) and at.now - _claimed_at(lease, clock) <= limits.on_time
        for clock in at.by_each_clock()
    ):
        return f"a renewal's stamp is {format_age(abs(lease.renewed - written))} from its renewTime"
    return None


@dataclass
class StampClock:
    """The clock that stamps Leases, as far as the writes that we saw happen prove it."""

    _least_lead: float = -math.inf
    _most_lead: float = math.inf

    @property
    def known(self) -> bool:
        return self._least_lead != -math.inf

    def note(self, stamp: float, since: float, now: float) -> None:
        """A write with this stamp happened between `since` and `now`."""
        least, most = stamp - now, stamp + 1 - since
        # Without an overlap, the clock was changed, or this stamp is from another apiserver.
        if least <= self._most_lead and most >= self._least_lead:
            least, most = max(least, self._least_lead), min(most, self._most_lead)
        self._least_lead, self._most_lead = least, most

    def correct(self, at: Instant) -> Instant:
        """Replace the time from `Date` if it is missing, or cannot be the time of the stamps."""
        if not self.known:
            return at
        earliest, latest = at.now + self._least_lead, at.now + self._most_lead
        if at.server is None:
            return Instant(at.now, earliest, latest - earliest, at.others)
        if at.is_before(earliest) or at.server > latest + CLOCK_TOLERANCE:
            return Instant(at.now, earliest, latest - earliest, (at.server, *at.others))
        return at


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
    was_live: bool  # An earlier version with the same renewal was live when it was replaced.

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
        return identity, published, profile.claims_keys, lease.down, self.state(at)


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
    was_live = False
    if before is not None and before.lease.has_renewal_of(lease):
        renewal = before.renewal
        was_live = before.was_live or before.state(at.now) is State.LIVE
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
        was_live=was_live,
    )
