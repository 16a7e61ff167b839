"""What the API's answers mean: its clock, a deletion, and when to try again."""

from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.runtime import timing

_PROMPT_REPLY = 1.0
CLOCK_TOLERANCE = 1.0  # Clocks that are this close agree.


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
        return self.server is not None and self.server + self.error + CLOCK_TOLERANCE < server_time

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
        agrees = -CLOCK_TOLERANCE <= wall_time - server <= self._error + CLOCK_TOLERANCE
        return Instant(now, server, self._error, () if agrees else (wall_time,))


class Deleted(NamedTuple):
    """This version of the object is gone, and so are all earlier versions."""

    namespace: str
    name: str
    resource_version: int
    uid: str = ""


def retry_delay(failures: int, interval: float, retry_after: float | None, chance: float) -> float:
    """How long to wait after this many failures in a row."""
    backoff = min(timing.LONGEST_RETRY, timing.FIRST_RETRY * 2.0 ** min(failures - 1, 10))
    delay = max(backoff * (0.5 + 0.4 * chance) * interval, retry_after or 0)
    return min(timing.LONGEST_RETRY * interval, delay)
