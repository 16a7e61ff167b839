"""Whether Leases can be renewed in one namespace. Our own renewals prove that only for our own.

Each renewal that we see there is proof. If none comes, a dry-run renewal asks the API.
"""

import math

from lease_identity.core import timing
from lease_identity.core.renewals import Renewals


class Witness:
    def __init__(self, interval: float) -> None:
        self.renewals = Renewals(interval)
        self.problem: str | None = None  # Why the last dry run failed, until there is proof again.
        self._retry_at = -math.inf

    def dry_run_at(self) -> float:
        renewals = self.renewals
        return max(self._retry_at, renewals.latest + timing.DRY_RUN_PAUSE * renewals.interval)

    def proved(self, sent_at: float, now: float) -> None:
        if sent_at > self.renewals.latest:
            self.renewals.succeeded(sent_at, now)
            self.problem, self._retry_at = None, -math.inf

    def refused(self, problem: str, retry_at: float) -> None:
        self.renewals.failed()
        self.problem, self._retry_at = problem, retry_at
