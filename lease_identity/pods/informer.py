"""Keeps a store of pods or workloads up to date, with few requests."""

import asyncio
import math
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic

from lease_identity.kube.api import Api
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.resources import BrokenWatch, Resource, ResourceClient, page_deadline
from lease_identity.kube.rules import Deleted
from lease_identity.pods.rules.store import ObjectStore, T
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.manager import run_until_first_ends
from lease_identity.view.rules.store import Progress

# Only its clean end shows that a quiet watch worked. If nothing changes, no bookmarks come.
_LONGEST_WATCH_SECONDS, _LATE_SECONDS = 85, 5
_RELAXED = 2.7  # Still under the 4 minutes after which some load balancers drop a quiet connection.
_SHORTEST_LEEWAY_SECONDS = 2.0
_SHORTEST_IDLE_SECONDS = 20  # After this, a load balancer may have closed a watch for being idle.


def _leeway(interval: float) -> float:
    """How long objects stay known without a watch, or without any answer from the API."""
    return max(timing.OBJECTS_CURRENT * interval, _SHORTEST_LEEWAY_SECONDS)


def watch_seconds(interval: float) -> int:
    return min(_LONGEST_WATCH_SECONDS, math.ceil(timing.OBJECT_WATCH * interval))


def trusted_for(seconds: int, interval: float) -> float:
    """How long a watch that opens now is trusted, if the server should end it after `seconds`."""
    return seconds + min(_LATE_SECONDS, _leeway(interval))


def is_in_outage(cluster: Cluster, progress: Progress, now: float) -> bool:
    """A quiet watch cannot tell. The Leases are renewed, watched or listed much more often."""
    return now - max(cluster.clock.answered_at, progress.as_of) > _leeway(progress.interval)


class Informer(Generic[T]):
    def __init__(
        self,
        cluster: Cluster,
        resource: Resource[T],
        store: ObjectStore[T],
        namespace: str | None,
        selector: str,
        progress: Progress,
        deadline: float | None = None,
    ) -> None:
        self.error: ApiError | None = None  # Until a LIST works again.
        self.is_failing = False  # Until a watch works again too.
        self.has_tried = False
        self.is_relaxed = False  # No answer depends on it now, so its watches may be longer.
        self._resource_version = 0
        self._is_long_watch = False
        self._store = store
        self._selector = selector
        self._progress = progress
        self._interval = progress.interval
        api = Api(cluster, deadline or page_deadline(self._interval))
        self._client = ResourceClient(api, resource, namespace)

    async def close(self) -> None:
        await self._client.api.close()

    async def list_once(self) -> None:
        """After a failure, `error` says why."""
        sent_at, uids, source = monotonic(), set[str](), self._client.namespace
        try:
            async for page in self._client.pages(self._selector):
                for item in page.items:
                    self._store.put(item)
                    uids.add(item.uid)
        except ApiError as error:
            self.error, self.has_tried = error, True
            return
        self._store.keep_only(source, uids, monotonic())
        self._store.trust(source, sent_at + _leeway(self._interval))
        self.error, self.has_tried = None, True
        self._resource_version = page.resource_version

    async def run(self, changed: Callable[[], None], failed: Callable[[ApiError], float]) -> None:
        """`failed` says how long to wait."""
        while True:
            began_at = monotonic()
            await self.list_once()
            changed()
            next_at = began_at + self._interval
            if (error := self.error) is None:
                error = await self._follow(changed)
            elif error.status == HTTPStatus.FORBIDDEN:
                next_at = began_at + timing.FORBIDDEN_PAUSE * self._interval
            if error is not None:
                self.is_failing = True
                next_at = max(next_at, monotonic() + failed(error))
            await sleep_until(next_at)

    async def _follow(self, changed: Callable[[], None]) -> ApiError | None:
        """Return when it is time for a LIST."""
        try:
            return await run_until_first_ends(self._keep_watching(changed), self._until_outdated())
        finally:
            self._store.distrust(self._client.namespace, monotonic() + _leeway(self._interval))

    async def _until_outdated(self) -> None:
        """After an outage the watch may be half-open, and the server may have another history."""
        gap_end = self._progress.gap_end
        while self._progress.gap_end == gap_end:
            await asyncio.sleep(timing.POLL * self._interval)
            if self._is_long_watch and not self.is_relaxed:
                return
        self._store.distrust(self._client.namespace)

    async def _keep_watching(self, changed: Callable[[], None]) -> ApiError | None:
        usual = watch_seconds(self._interval)
        shortest = min(usual / 2, _SHORTEST_IDLE_SECONDS)
        ends_at = monotonic() + timing.OBJECT_LIST_PERIOD * self._interval
        while (opened_at := monotonic()) < ends_at:
            self._is_long_watch = self.is_relaxed
            seconds = round(_RELAXED * usual) if self.is_relaxed else usual
            try:
                await self._watch(seconds, changed)
            except BrokenWatch as error:
                if not shortest < monotonic() - opened_at < seconds:
                    return error
            except ApiError as error:
                # It is normal that the server drops the version of a watch.
                return None if error.status == HTTPStatus.GONE else error
            if monotonic() - opened_at < shortest:
                break  # The server is stopping.
            self.is_failing = False
            self._store.distrust(self._client.namespace, monotonic() + _leeway(self._interval))
        return None

    async def _watch(self, seconds: int, changed: Callable[[], None]) -> None:
        store, until = self._store, monotonic() + trusted_for(seconds, self._interval)
        async with self._client.watch(self._selector, self._resource_version, seconds) as batches:
            store.trust(self._client.namespace, until)
            async for batch in batches:
                self._resource_version, self.is_failing = batch.resource_version, False
                for event in batch.events:
                    if isinstance(event, Deleted):
                        store.remove(event.namespace, event.uid, monotonic())
                    else:
                        store.put(event)
                changed()
                await asyncio.sleep(0)
