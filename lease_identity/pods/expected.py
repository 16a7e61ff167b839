"""How many members each group should have. For `--expected auto`, this follows the workloads."""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus

from lease_identity.kube.api import Api
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, not_granted
from lease_identity.kube.resources import Resource, ResourceClient, page_deadline
from lease_identity.kube.retries import RetryTracker
from lease_identity.kube.rules import Deleted
from lease_identity.lease.naming import POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.rules.workloads import KINDS, Workload, WorkloadStore, read_workload
from lease_identity.pods.settings import Expectation, Expected
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey

_CURRENT = Series("workloads_current", "1 while the workloads are known.")
_LEAST = Series(
    "expected_members", "How many members should be live, at least; absent if not known."
)
_MOST = Series(
    "expected_members_max", "How many members should be live, at most; absent if not known."
)


def _resource(kind: str) -> Resource[Workload]:
    def advice(_refusal: str, verb: str, namespace: str | None) -> str:
        return (
            f"{not_granted(verb, kind.lower() + 's', namespace)}; "
            "grant list and watch on deployments, statefulsets and daemonsets"
        )

    return Resource(kind, "apps/v1", partial(read_workload, kind), 100, advice)


def why_no_count(group: GroupKey, store: WorkloadStore) -> str:
    if group in store.desired:
        return f"a workload of group {group} does not say yet how many pods it wants"
    return (
        f"no Deployment, StatefulSet or DaemonSet in the namespace {group.namespace} has the "
        f"label {POD_GROUP_LABEL}={group.name}"
    )


class ExpectedCounts(Runnable):
    """A short watch that the server ends is proof that it was not half-open, and costs little."""

    name = "workloads"

    def __init__(
        self,
        cluster: Cluster,
        views: GroupViews,
        setting: Expectation,
        own_pod: Pod | None = None,
        deadline: float | None = None,
    ) -> None:
        super().__init__(views.scope.renew_interval)
        self.setting = setting
        # With all groups, a workload also makes a group exist, whatever the expected count is.
        self.reads_workloads = setting.auto or views.scope.all_groups
        self.store = WorkloadStore(views.scope, own_pod)
        self._views = views
        self._clock = cluster.clock
        self._api = Api(cluster, deadline or page_deadline(self.interval), len(KINDS))
        self._clients = {
            kind: ResourceClient(self._api, _resource(kind), views.scope.read_namespace)
            for kind in KINDS
        }
        self._retries = RetryTracker(
            "read the workloads", self.interval, "until that works, no count is expected"
        )
        self._failing: set[str] = set()
        self._declared: frozenset[GroupKey] = frozenset()
        self._unlabelled: set[GroupKey] = set()

    @property
    def runnables(self) -> list[Runnable]:
        return [self] if self.reads_workloads else []

    @property
    def error(self) -> ApiError | None:
        return self._retries.error

    @property
    def is_starting(self) -> bool:
        return self.reads_workloads and not self.error and not self.store.is_current(monotonic())

    def of(self, group: GroupKey, now: float) -> Expected | None:
        if not self.setting.auto:
            return self.setting.fixed_for(group)
        desired = self.store.expected(group, now)
        return None if desired is None else Expected(desired, desired)

    def may_have_count(self, group: GroupKey, now: float) -> bool:
        """False if we know that the group has no workload."""
        return self.setting.auto and (group in self.store.desired or not self.store.is_current(now))

    def shown(self, now: float) -> object:
        """This changes whenever a result of `of` may have changed."""
        return self.store.desired, self.store.is_current(now), self.error is None

    def describe(self) -> list[str]:
        return ["following the workloads"]

    def samples(self) -> Iterator[Sample]:
        now = monotonic()
        if self.reads_workloads:
            yield _CURRENT, labels_of(self._views.scope.read_namespace), self.store.is_current(now)
        for view in self._views:
            if (count := self.of(view.key, now)) is not None:
                yield _LEAST, (labels := labels_of(*view.key)), count.least
                yield _MOST, labels, count.most

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for kind in KINDS:
                tasks.create_task(self._follow(kind))

    async def close(self) -> None:
        await self._api.close()

    async def list_once(self) -> None:
        """Raises `ApiError`."""
        for kind in KINDS if self.reads_workloads else ():
            await self._list(kind)

    async def _follow(self, kind: str) -> None:
        while True:
            began_at, resource_version = self.mark_alive(), None
            next_at = began_at + timing.WORKLOAD_WATCH * self.interval
            try:
                resource_version = await self._list(kind)
                await self._keep_watching(kind, resource_version, began_at)
            except ApiError as error:
                # It is normal that the server drops the version of a watch.
                if resource_version is None or error.status != HTTPStatus.GONE:
                    self._failing.add(kind)
                    next_at = max(next_at, monotonic() + self._retries.failed(error))
                if resource_version is None and error.status == HTTPStatus.FORBIDDEN:
                    next_at = began_at + timing.WORKLOADS_FORBIDDEN_PAUSE * self.interval
            await sleep_until(next_at)

    async def _list(self, kind: str) -> int:
        sent_at = monotonic()
        pages = [page async for page in self._clients[kind].pages(POD_GROUP_LABEL)]
        self.store.replace(kind, [workload for page in pages for workload in page.items])
        self.store.confirm(kind, sent_at)
        self._declare()
        return pages[-1].resource_version

    async def _keep_watching(self, kind: str, resource_version: int, listed_at: float) -> None:
        seconds = max(1, math.floor(timing.WORKLOAD_WATCH * self.interval))
        while (now := self.mark_alive()) < listed_at + timing.WORKLOAD_LIST_PERIOD * self.interval:
            async with self._clients[kind].watch(
                POD_GROUP_LABEL, resource_version, seconds
            ) as batches:
                async for batch in batches:
                    resource_version = batch.resource_version
                    for event in batch.events:
                        if isinstance(event, Deleted):
                            self.store.remove(kind, event.namespace, event.name)
                        else:
                            self.store.put(event)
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
