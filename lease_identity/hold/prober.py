"""Checks the health of the probed server, on its own schedule."""

import asyncio
import math

from lease_identity.core.durations import format_duration
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.core.text import printable
from lease_identity.hold.probes.check import make_check
from lease_identity.manager.runnable import Runnable, Signal, log, sleep_until

_RECHECK = 1.0  # So that a server that is starting does not wait a whole interval for its Lease.


class Prober(Runnable):
    name = "probe"

    def __init__(self, settings: ProbeSettings, interval: float) -> None:
        super().__init__(interval)
        self.healthy: bool | None = None  # None before the first answer.
        self.problem: str | None = None
        self._failures_in_a_row = 0
        self.results = {"success": 0, "failure": 0}
        self.answered = Signal()
        self._settings = settings
        self._check = make_check(settings)

    @property
    def failed_often_enough(self) -> bool:
        """Whether `--probe-failures` is set, and has been reached."""
        return self._failures_in_a_row >= (self._settings.failures or math.inf)

    async def run(self) -> None:
        while True:
            began_at = self.mark_alive()
            try:
                async with asyncio.timeout(self._settings.timeout):
                    problem = await self._check()
            except TimeoutError:
                problem = f"no answer within {format_duration(self._settings.timeout)}"
            self._record(problem)
            period = self.interval if self.healthy else min(self.interval, _RECHECK)
            await sleep_until(began_at + period)

    def _record(self, problem: str | None) -> None:
        was_healthy, self.healthy = self.healthy, problem is None
        self.problem = problem and printable(problem, 300)
        self.results["success" if self.healthy else "failure"] += 1
        self._failures_in_a_row = 0 if self.healthy else self._failures_in_a_row + 1
        if self.healthy and was_healthy is False:
            log.info("%s is healthy: renewals continue", self._settings, extra={"event": "resumed"})
        elif not self.healthy and was_healthy is not False:
            line = "%s is not healthy (%s): renewals are paused"
            log.warning(line, self._settings, self.problem, extra={"event": "paused"})
        self.answered.notify()
