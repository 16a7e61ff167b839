"""The server's clock: what the `Date` headers say, and what the renewals that we saw prove.

`Date` comes from whoever answers, which may be a proxy. The stamp of a Lease comes from the
apiserver that took the write. A *lead* is such a clock minus our monotonic one.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

_PROMPT_REPLY = 1.0
_TOLERANCE = 1.0  # Clocks that are this close agree.


class Instant(NamedTuple):
    """One moment on our monotonic clock, and on the server's clock if that is known."""

    now: float
    server: float | None
    error: float = 1.0  # `server` may be behind by this much. It is never ahead.
    others: tuple[float, ...] = ()  # The same moment on the clocks that do not confirm `server`.

    def local(self, server_time: float | None) -> float | None:
        """Convert a server time to our clock. Never too early, because `server` is never ahead."""
        if server_time is None or self.server is None:
            return None
        return self.now - (self.server - server_time)

    def whole_second(self, server_time: float | None) -> float | None:
        """The latest moment that a past server time, rounded down to the second, can mean."""
        local = self.local(server_time)
        return None if local is None else min(self.now, local + 1)

    def is_before(self, server_time: float) -> bool:
        return self.server is not None and self.server + self.error + _TOLERANCE < server_time

    def by_each_clock(self) -> list["Instant"]:
        """The most trusted clock comes first."""
        clocks = self.others if self.server is None else (self.server, *self.others)
        return [Instant(self.now, clock, self.error) for clock in clocks]

    def rewound(self, now: float) -> "Instant":
        """An earlier moment, on the same clocks."""
        step = self.now - now
        server = None if self.server is None else self.server - step
        return Instant(now, server, self.error, tuple(clock - step for clock in self.others))


@dataclass
class ServerTime:
    """`Date` is rounded down and arrives late, so this is a little behind and never ahead."""

    _lead: float | None = None
    _error: float = 1.0

    def note(self, date: float, sent_at: float, answered_at: float) -> None:
        earliest, latest = date - answered_at, date + 1 - sent_at
        # A reply that was delayed, or read after a pause, is less exact than our present estimate.
        slow = answered_at - sent_at > _PROMPT_REPLY
        if not (slow and self._lead is not None and earliest <= self._lead <= latest):
            self._lead, self._error = earliest, latest - earliest

    def instant(self, now: float, wall_time: float) -> Instant:
        if self._lead is None:
            return Instant(now, None, others=(wall_time,))
        server = now + self._lead
        agrees = -_TOLERANCE <= wall_time - server <= self._error + _TOLERANCE
        return Instant(now, server, self._error, () if agrees else (wall_time,))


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
        if at.is_before(earliest) or at.server > latest + _TOLERANCE:
            return Instant(at.now, earliest, latest - earliest, (at.server, *at.others))
        return at
