"""Spaces out retries, and logs an outage: its start, each cause and its end, but not each retry."""

import math
import random

from lease_identity.core import timing
from lease_identity.core.durations import format_age
from lease_identity.core.renewals import retry_delay
from lease_identity.core.text import plural
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.manager.runnable import log

_MOST_CAUSES = 8
_CAUSE_LENGTH = 40  # After this, messages with the same cause differ in names and versions.


class RetryTracker:
    """The failures in a row of one kind of work, such as "renew the Lease"."""

    def __init__(self, work: str, interval: float, meanwhile: str = "retrying") -> None:
        self.error: ApiError | None = None
        self.failed_at = -math.inf
        self._work = work
        self._meanwhile = meanwhile
        self._interval = interval
        self._failures = 0
        self._began_at = 0.0
        self._ended_at = -math.inf
        self._causes: set[str] = set()
        self._logged = False

    def failed(self, error: ApiError) -> float:
        """Note a failure, and return how long to wait before the next try."""
        now = self.failed_at = monotonic()
        if self.error is None:
            self._began_at = now
            if now - self._ended_at > timing.FLAPPING * self._interval:
                self._causes.clear()
        self.error = error
        self._failures += 1

        # If the API fails on and off, a cause is logged again only if it lasts.
        if not self._logged and now - self._began_at > timing.LASTING * self._interval:
            self._causes.clear()
        cause = str(error)[:_CAUSE_LENGTH]
        if cause not in self._causes and len(self._causes) < _MOST_CAUSES:
            self._causes.add(cause)
            self._logged = True
            line = "cannot %s: %s; %s"
            log.warning(line, self._work, error, self._meanwhile, extra={"event": "failing"})
        return retry_delay(self._failures, self._interval, error.retry_after, random.random())

    def succeeded(self, *, quietly: bool = False) -> None:
        if self.error is None:
            return
        self._ended_at = monotonic()
        if self._logged and not quietly:
            log.info(
                "can %s again, after %s and %s",
                self._work,
                format_age(self._ended_at - self._began_at),
                plural(self._failures, "failure"),
                extra={"event": "recovered"},
            )
        self.error = None
        self._failures = 0
        self._logged = False
