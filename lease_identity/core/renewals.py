"""Our own renewals: when to try the next one, and what the successful ones prove."""

import enum
import math
from dataclasses import dataclass

from lease_identity.core import timing


class HolderState(enum.StrEnum):
    STARTING = "starting"
    HOLDING = "holding"
    FAILING = "failing"
    PAUSED = "paused"
    DISPLACED = "displaced"
    STOPPED = "stopped"


@dataclass
class Renewals:
    """The renewals of one holder. A run of on-time renewals is our only proof that writes work."""

    interval: float
    state: HolderState = HolderState.STARTING
    latest: float = -math.inf  # When the last successful write was sent.
    run_start: float = math.inf  # When the first renewal of the present run was answered.
    last_failed: bool = False  # Kept during a pause, which does not show that writes work again.
    retried_at: float = -math.inf  # When the first successful write after a failure was sent.
    recovered_at: float = -math.inf  # The same, if a failure or a freeze made the Lease late.

    def succeeded(self, sent: float, now: float) -> None:
        if self.last_failed:
            self.retried_at = sent
            if not self.on_time(now):
                self.recovered_at = sent
        elif self.state is HolderState.HOLDING and not self.on_time(now):
            self.recovered_at = sent  # We were frozen, and would not have noticed an outage.
        if not self.on_time(now):
            self.run_start = now
        self.latest = sent
        self.state, self.last_failed = HolderState.HOLDING, False

    def failed(self) -> None:
        self.state, self.last_failed = HolderState.FAILING, True

    def paused(self) -> None:
        self.state = HolderState.PAUSED

    def displaced(self) -> None:
        self.state = HolderState.DISPLACED
        self.latest = -math.inf

    def on_time(self, now: float) -> bool:
        return now - self.latest <= timing.ON_TIME * self.interval

    def refused(self, now: float) -> bool:
        """Whether our writes are not succeeding, so that other holders' writes may fail too."""
        return (self.last_failed or self.state is HolderState.STARTING) and not self.on_time(now)


def next_beat(origin: float, sent: float, interval: float, chance: float) -> float:
    """The first renewal after `sent` on the fixed schedule. `chance` is random, from 0 to 1."""
    return origin + ((sent - origin) // interval + 1 + timing.JITTER * chance) * interval


def retry_delay(failures: int, interval: float, retry_after: float | None, chance: float) -> float:
    """How long to wait after this many failures in a row."""
    backoff = min(timing.LONGEST_RETRY, timing.FIRST_RETRY * 2.0 ** min(failures - 1, 10))
    delay = max(backoff * (0.5 + 0.4 * chance) * interval, retry_after or 0)
    return min(timing.LONGEST_RETRY * interval, delay)
