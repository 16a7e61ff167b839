"""What a holder says about itself at its next renewal, and when a change is sent."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lease_identity.lease.profile import Profile
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Inbox, monotonic

# A key has no owner while a report waits. But every member has to read each one.
_REPORT_PAUSE_SECONDS = 0.03
_REPORT_BYTES_PER_SECOND = 1e6


class KeyStatus(NamedTuple):
    takes_keys: bool = False
    report: str | None = None
    may_hold_keys: bool = False


class Announcement:
    def __init__(
        self, profile: Profile, interval: float, allowed: Callable[[Profile], Profile]
    ) -> None:
        self._allowed = allowed
        self.draining = False
        self.wake_keeper: Callable[[], None] = lambda: None  # A signal handler may call it.
        self.sent = profile  # In the last renewal that succeeded.
        self._profile = profile
        self._pause = timing.UPDATE_PAUSE * interval
        self._keys = KeyStatus()
        self._updated: Inbox[None] = Inbox(most=1)
        self._update_sent_at = -math.inf

    @property
    def profile(self) -> Profile:
        keys = self._keys
        return self._allowed(self._profile)._replace(
            # When the others read that we are draining, they take all our keys at once.
            draining=self.draining and not keys.may_hold_keys,
            takes_keys=keys.takes_keys,
            key_report=keys.report,
        )

    @property
    def may_hold_keys(self) -> bool:
        return self._keys.may_hold_keys

    def publish(self, profile: Profile) -> None:
        """Any thread may call this. The profile is sent at once, unless renewals are held up."""
        self._profile = profile
        self._updated.put(None)

    def drain(self) -> None:
        """Any thread may call this. The flag is set first: we must stop before we say so."""
        self.draining = True
        self.wake_keeper()
        self._updated.put(None)

    def report_keys(self, keys: KeyStatus) -> None:
        if keys != self._keys:
            self._keys = keys
            self._updated.put(None)

    async def wait_for_update(self, next_at: float) -> None:
        """Return when a change should be sent, and at the next renewal at the latest."""
        while True:
            due_at, profile = next_at, self.profile
            if profile != self.sent:
                if self.sent.claims_keys and not profile.claims_keys:
                    return  # Our keys have no owner until the others know.
                due_at = min(next_at, self._update_sent_at + self._pause_before(profile))
            if monotonic() >= due_at:
                break
            await self._updated.take(due_at)
        if due_at < next_at:
            self._update_sent_at = monotonic()

    def _pause_before(self, profile: Profile) -> float:
        if profile.key_report == self.sent.key_report:
            return self._pause
        size = len(self.sent.key_report or "")
        return min(self._pause, _REPORT_PAUSE_SECONDS) + size / _REPORT_BYTES_PER_SECOND
