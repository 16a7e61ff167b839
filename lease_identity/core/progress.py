"""How far the one watch and its LISTs have got. All the groups of a scope share this."""

import math
from dataclasses import dataclass, field

from lease_identity.core import timing
from lease_identity.core.lease import Lease
from lease_identity.core.server_time import Instant, StampClock


@dataclass
class Progress:
    interval: float
    clock: StampClock = field(default_factory=StampClock)
    as_of: float = -math.inf  # Every change up to this moment is known.
    list_sent_at: float = -math.inf  # Of the LIST that is in progress, or else the last one.
    listed_version: int = 0  # The last LIST covered every change up to this one.
    listed_as_of: float = -math.inf  # When that LIST was sent.
    listed_at: float = -math.inf  # When it ended.
    gap_end: float = -math.inf  # A gap is a time in which holders may have been unable to renew.
    _interrupted: bool = False

    @property
    def silent_at(self) -> float:
        return self.as_of + timing.CURRENT * self.interval

    def is_silent(self, now: float) -> bool:
        return now > self.silent_at

    def next_list_at(self) -> float:
        return min(
            self.listed_at + timing.LIST_PERIOD * self.interval,
            self.as_of + timing.SILENCE * self.interval,
        )

    def watched(self, lease: Lease, at: Instant) -> None:
        """A watch sends events in order, so all is known up to the time of this Lease's renewal."""
        # After a silence, events may be a backlog whose stamps only look recent. A LIST ends it.
        if self.is_silent(at.now) or lease.version <= self.listed_version:
            return
        written_at = at.whole_second(lease.stamp)
        if written_at is not None and not at.is_before(lease.stamp or 0):
            self._advance(written_at, at.now)

    def listed(self, version: int, now: float) -> None:
        self.listed_version, self.listed_as_of = version, self.list_sent_at
        self._advance(self.listed_as_of, now)
        self.listed_at = now

    def list_failed(self, now: float) -> None:
        if now - self.as_of >= timing.SILENCE * self.interval:
            self._interrupted = True

    def _advance(self, as_of: float, now: float) -> None:
        if as_of <= self.as_of:
            return
        if self._interrupted or (self.listed_at != -math.inf and self.is_silent(now)):
            self.gap_end = now
        self._interrupted = False
        self.as_of = as_of
