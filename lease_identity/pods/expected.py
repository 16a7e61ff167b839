"""Follows the workloads, for `--expected auto`."""

import asyncio
import math
from http import HTTPStatus
from typing import NamedTuple

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import page_deadline
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.naming import POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.rules.workloads import KINDS, WorkloadStore
from lease_identity.pods.settings import Expectation, Expected
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey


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


class ExpectedCounts(NamedTuple):
    setting: Expectation
    workloads: Workloads | None

    @property
    def runnables(self) -> list[Runnable]:
        return [self.workloads] if self.workloads else []

    def of(self, group: GroupKey, now: float) -> Expected | None:
        if self.workloads is None or not self.setting.auto:
            return self.setting.fixed_for(group)
        desired = self.workloads.store.expected(group, now)
        return None if desired is None else Expected(desired, desired)

    def may_have_count(self, group: GroupKey, now: float) -> bool:
        """False if we know that the group has no workload."""
        if self.workloads is None or not self.setting.auto:
            return False
        return group in self.workloads.store.desired or not self.workloads.store.is_current(now)

    def shown(self, now: float) -> object:
        """This changes whenever a result of `of` may have changed."""
        if (workloads := self.workloads) is None:
            return None
        return workloads.store.desired, workloads.store.is_current(now), workloads.error is None


def expected_counts(
    cluster: Cluster,
    views: GroupViews,
    setting: Expectation,
    own_pod: Pod | None = None,
    deadline: float | None = None,
) -> ExpectedCounts:
    """With all groups, a workload also makes a group exist, whatever the expected count is."""
    needed = setting.auto or views.scope.all_groups
    return ExpectedCounts(setting, Workloads(cluster, views, own_pod, deadline) if needed else None)
