"""Sends one request for each of many Leases, as every other instance may be doing too."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Iterable, Iterator

from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.manager.retries import RetryTracker

# The uid of a Lease, and the work for it.
Job = tuple[str, Callable[[], Awaitable[None]]]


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

    async def sweep(self, jobs: Iterable[Job]) -> None:
        """After an `ApiError`, no more jobs start until `resume_at`. The rest are dropped."""
        # In a random order, instances rarely try the same Lease. Those that failed before go last,
        # so that a Lease that the API refuses does not delay the others.
        ordered = [*jobs]
        random.shuffle(ordered)
        ordered.sort(key=lambda job: job[0] in self.failed)
        queue = iter(ordered)
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(self._concurrency, len(ordered))):
                workers.create_task(self._work(queue))

    async def _work(self, queue: Iterator[Job]) -> None:
        for uid, job in queue:
            if monotonic() < self.resume_at:
                return
            try:
                await job()
            except ApiError as error:
                self.failed.add(uid)
                asked = min(error.retry_after or 0, self._longest_retry_after)
                delay = max(self._retries.failed(error), asked)
                self.resume_at = max(self.resume_at, monotonic() + delay)
