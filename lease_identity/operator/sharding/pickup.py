"""What this replica has left undone for each object. It is done as soon as the key is ours."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from lease_identity.library.publisher import Publisher
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, slices
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager_thread import wait_for_async
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.snapshot import Current

_EVENT_SECONDS = 1.0  # A replica that lives this long after an event has most likely handled it.


class Job(NamedTuple):
    turns: contextlib.AbstractAsyncContextManager[object]
    run: Callable[[], Awaitable[bool]]  # It returns whether it is done.


class Pickup:
    def __init__(self, publisher: Publisher, taker: KeyTaker) -> None:
        self.keys_changed: asyncio.Future[None] = asyncio.Future()  # It is replaced when done.
        self._publisher, self._taker, self._holdings = publisher, taker, taker.holdings
        self._jobs: dict[str, list[Job]] = {}
        self._deleted_at: dict[str, float] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def add(self, key: str, job: Job, *, is_deleted: bool = False) -> None:
        self._jobs.setdefault(key, []).append(job)
        if is_deleted:
            self._deleted_at[key] = monotonic()
        self._start(key)

    def forget(self, key: str) -> None:
        """A newer event has come, so kopf looks at the object anyway."""
        self._jobs.pop(key, None)
        self._deleted_at.pop(key, None)

    def is_next(self, key: str, job: Job) -> bool:
        return self._next(key) is job

    async def run(self) -> None:
        holdings, seen, pruned_at = self._holdings, None, -math.inf
        try:
            while True:
                with holdings.changed.listening() as rung:
                    if seen != (seen := holdings.revision):
                        self.keys_changed.set_result(None)
                        self.keys_changed = asyncio.Future()
                        async for keys in slices([*self._jobs]):
                            for key in keys:
                                self._start(key)
                    if monotonic() - pruned_at > (pause := timing.POLL * self._taker.interval):
                        pruned_at = monotonic()
                        await self._forget_handled_deletions()
                    await wait_for_async(rung, pause)
        finally:
            self._jobs.clear()

    async def finish(self) -> None:
        for task in (tasks := [*self._tasks.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: str) -> None:
        if key not in self._tasks and self._next(key):
            self._tasks[key] = asyncio.create_task(self._work(key))

    def _next(self, key: str) -> Job | None:
        jobs = self._jobs.get(key)
        return jobs[0] if jobs and self._holdings.may_take(key) else None

    async def _work(self, key: str) -> None:
        try:
            while job := self._next(key):
                async with job.turns:
                    is_done = self.is_next(key, job) and await job.run()
                if is_done and job in (jobs := self._jobs.get(key, [])):
                    jobs.remove(job)
                    if not jobs:
                        self.forget(key)
        except Exception:
            log.exception("cannot pick up %s", quoted(key), extra={"event": "task_failed"})
        finally:
            del self._tasks[key]

    async def _forget_handled_deletions(self) -> None:
        """No later event ends these jobs. Their owner may have crashed, until it renews again."""
        published = self._publisher.latest()
        if not (self._deleted_at and published and isinstance(published.snapshot, Current)):
            return
        routes = self._publisher.routes(published.snapshot)
        async for keys in slices([*self._deleted_at]):
            for key in keys:
                owner = None if self._holdings.has(key) else self._taker.owner(key, routes)
                handled_at = self._deleted_at.get(key, math.inf) + _EVENT_SECONDS
                if owner is not None and owner.renewal.at > handled_at:
                    self.forget(key)
