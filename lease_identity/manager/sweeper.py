"""Sends one request for each of many Leases, as every other instance may be doing too."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.manager.retries import RetryTracker

T = TypeVar("T")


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
        random.shuffle(due)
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
