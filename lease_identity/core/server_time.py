"""The server's clock, estimated from the `Date` headers of its replies."""

from dataclasses import dataclass

_PROMPT_REPLY = 1.0


@dataclass
class ServerTime:
    """`Date` is rounded down and arrives late, so this is a little behind and never ahead."""

    _lead: float | None = None  # The server's clock minus our monotonic one.

    def note(self, date: float, sent_at: float, answered_at: float) -> None:
        earliest, latest = date - answered_at, date + 1 - sent_at
        # A reply that was delayed, or read after a pause, is less exact than our present estimate.
        slow = answered_at - sent_at > _PROMPT_REPLY
        if not (slow and self._lead is not None and earliest <= self._lead <= latest):
            self._lead = earliest

    def at(self, now: float) -> float | None:
        return None if self._lead is None else now + self._lead
