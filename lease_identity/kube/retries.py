"""Trying again after a failure of the API: for one kind of work, and for many Leases at once."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lease_identity.kube.errors import ApiError
from lease_identity.kube.rules import retry_delay
from lease_identity.lease.durations import format_age
from lease_identity.runtime import timing
from lease_identity.runtime.clock import chance, monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.text import plural

_MOST_CAUSES = 8
_CAUSE_LENGTH = 40  # After this, messages with the same cause differ in names and versions.

T = TypeVar("T")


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
        return retry_delay(self._failures, self._interval, error.retry_after, chance())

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


class Sweeper:
    def __init__(
        self, retries: RetryTracker, concurrency: int, longest_retry_after: float = 0
    ) -> None:
        """A Retry-After of up to `longest_retry_after` is obeyed, even if `retries` waits less."""
        self.failed: set[str] = set()  # By uid. The owner removes those that no longer matter.
        self.resume_at = -math.inf
        self._retries = retries
        self._concurrency = concurrency
        self._longest_retry_after = longest_retry_after

    async def sweep(
        self, due: list[T], uid_of: Callable[[T], str], send: Callable[[T], Awaitable[None]]
    ) -> None:
        """After an `ApiError`, nothing more is sent until `resume_at`. The rest is dropped."""
        # In a random order, instances rarely try the same Lease. Those that failed before go last,
        # so that a Lease that the API refuses does not delay the others.
        random.Random().shuffle(due)
        due.sort(key=lambda each: uid_of(each) in self.failed)
        queue = iter(due)

        async def work() -> None:
            for each in queue:
                if monotonic() < self.resume_at:
                    return
                try:
                    await send(each)
                except ApiError as error:
                    self.failed.add(uid_of(each))
                    self._back_off(error)

        async with asyncio.TaskGroup() as workers:
            for _ in range(min(self._concurrency, len(due))):
                workers.create_task(work())

    def _back_off(self, error: ApiError) -> None:
        asked = min(error.retry_after or 0, self._longest_retry_after)
        delay = max(self._retries.failed(error), asked)
        self.resume_at = max(self.resume_at, monotonic() + delay)
