"""Follows the workloads, for `--expected auto`."""

import asyncio
import math
from http import HTTPStatus

from lease_identity.core import timing
from lease_identity.core.group_views import GroupViews
from lease_identity.core.naming import POD_GROUP_LABEL
from lease_identity.core.profile import Pod
from lease_identity.core.scope import GroupKey
from lease_identity.core.workloads import KINDS, WorkloadStore
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import page_deadline
from lease_identity.manager.retries import RetryTracker
from lease_identity.manager.runnable import Runnable, log, sleep_until


def why_no_count(group: GroupKey, store: WorkloadStore) -> str:
    if group in store.desired:
        return f"a workload of group {group} does not say yet how many pods it wants"
    return (
        f"no Deployment, StatefulSet or DaemonSet in the namespace {group.namespace} has the "
        f"label {POD_GROUP_LABEL}={group.name}"
    )


class Workloads(Runnable):
    """A short watch that the server ends is proof that it was not half-open, and costs little."""

    name = "workloads"

    def __init__(
        self,
        cluster: Cluster,
        views: GroupViews,
        own_pod: Pod | None = None,
        deadline: float | None = None,
    ) -> None:
        from lease_identity.kube.workloads import WorkloadClient  # Slow, so not in a running loop.

        super().__init__(views.scope.renew_interval)
        self.store = WorkloadStore(views.scope, own_pod)
        self._views = views
        self._clock = cluster.clock
        deadline = deadline or page_deadline(self.interval)
        self._client = WorkloadClient(cluster, views.scope.read_namespace, deadline)
        self._retries = RetryTracker(
            "read the workloads", self.interval, "until that works, no count is expected"
        )
        self._failing: set[str] = set()
        self._declared: frozenset[GroupKey] = frozenset()
        self._unlabelled: set[GroupKey] = set()

    @property
    def error(self) -> ApiError | None:
        return self._retries.error

    @property
    def is_starting(self) -> bool:
        return self.error is None and not self.store.is_current(monotonic())

    def describe(self) -> list[str]:
        return ["following the workloads"]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for kind in KINDS:
                tasks.create_task(self._follow(kind))

    async def close(self) -> None:
        await self._client.api.close()

    async def list_once(self) -> None:
        """Raises `ApiError`."""
        for kind in KINDS:
            await self._list(kind)

    async def _follow(self, kind: str) -> None:
        while True:
            began_at, version = self.mark_alive(), None
            next_at = began_at + timing.WORKLOAD_WATCH * self.interval
            try:
                version = await self._list(kind)
                await self._keep_watching(kind, version, began_at)
            except ApiError as error:
                # It is normal that the server drops the version of a watch.
                if version is None or error.status != HTTPStatus.GONE:
                    self._failing.add(kind)
                    next_at = max(next_at, monotonic() + self._retries.failed(error))
                if version is None and error.status == HTTPStatus.FORBIDDEN:
                    next_at = began_at + timing.WORKLOADS_FORBIDDEN_PAUSE * self.interval
            await sleep_until(next_at)

    async def _list(self, kind: str) -> str:
        sent_at = monotonic()
        workloads, version = await self._client.list(kind)
        self.store.replace(kind, workloads)
        self.store.confirm(kind, sent_at)
        self._declare()
        return version

    async def _keep_watching(self, kind: str, version: str, listed_at: float) -> None:
        seconds = max(1, math.floor(timing.WORKLOAD_WATCH * self.interval))
        while (now := self.mark_alive()) < listed_at + timing.WORKLOAD_LIST_PERIOD * self.interval:
            async with self._client.watch(kind, version, seconds) as events:
                async for event in events:
                    version, before = event.version, self.store.desired
                    if event.workload is not None:
                        (self.store.remove if event.deleted else self.store.put)(event.workload)
                    if self.store.desired is not before:
                        self._declare()
                    await asyncio.sleep(0)
            if monotonic() - now < seconds / 2:
                return  # The server is stopping, and the next one may have another history.
            # Not the present time: this process may have been frozen before it read the end.
            self.store.confirm(kind, min(monotonic(), now + seconds))
            self._failing.discard(kind)
            if not self._failing:
                self._retries.succeeded()
            self._warn_of_missing_labels()

    def _declare(self) -> None:
        if self.store.desired.keys() != self._declared:
            self._declared = frozenset(self.store.desired)
            self._views.set_workloads(self._declared, self._clock.instant())

    def _warn_of_missing_labels(self) -> None:
        if not self.store.is_current(monotonic()):
            return
        unlabelled = set(self._views.scope.named) - self.store.desired.keys()
        for group in sorted(unlabelled - self._unlabelled):
            line, why = "group %s has no expected count: %s", why_no_count(group, self.store)
            log.warning(line, group.name, why, extra={"event": "no_workload"})
        self._unlabelled = unlabelled
