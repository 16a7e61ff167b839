"""How many members each group should have. For `--expected auto`, this follows the workloads."""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, not_granted
from lease_identity.kube.resources import Resource
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.naming import POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.informer import Informer, is_in_outage
from lease_identity.pods.reader import PodReader, namespaces_named
from lease_identity.pods.rules.expected import NoExpected, WorkloadStores
from lease_identity.pods.rules.store import ObjectStore
from lease_identity.pods.rules.workloads import (
    KINDS,
    LABELLED_KINDS,
    REPLICA_SET,
    Workload,
    read_workload,
)
from lease_identity.pods.settings import Expectation, Expected
from lease_identity.runtime.clock import Signal, monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.log_lines import MOST_LINES
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey

_CURRENT = Series("workloads_current", "1 while the workloads are known.")
_LEAST = Series(
    "expected_members", "How many members should be live, at least; absent if not known."
)
_MOST = Series(
    "expected_members_max", "How many members should be live, at most; absent if not known."
)

# A Deployment puts the second label on each of its ReplicaSets.
_UNLABELLED = f"!{POD_GROUP_LABEL},!pod-template-hash"
_NOT_READ = NoExpected("the workloads are not known")
_REST_SECONDS_PER_GROUP = 50e-6


def workload_resource(kind: str) -> Resource[Workload]:
    def advice(_refusal: str, verb: str, namespace: str | None) -> str:
        return (
            f"{not_granted(verb, kind.lower() + 's', namespace)}; "
            "grant list and watch on deployments, statefulsets, daemonsets and replicasets"
        )

    return Resource(kind, "apps/v1", partial(read_workload, kind), 250, advice)


class ExpectedCounts(Runnable):
    name = "workloads"

    def __init__(
        self,
        cluster: Cluster,
        views: GroupViews,
        setting: Expectation,
        own_pod: Pod | None = None,
        deadline: float | None = None,
        pods: PodReader | None = None,
    ) -> None:
        super().__init__(views.scope.renew_interval)
        self.setting = setting
        # With all groups, a workload also makes a group exist, whatever the expected count is.
        self.reads_workloads = setting.auto or views.scope.all_groups
        self.stores = WorkloadStores(views.scope, own_pod)
        self._views = views
        self._cluster = cluster
        self._pods = pods
        namespace = views.scope.read_namespace

        def informer(kind: str, store: ObjectStore[Workload], selector: str) -> Informer[Workload]:
            resource, progress = workload_resource(kind), views.progress
            return Informer(cluster, resource, store, namespace, selector, progress, deadline)

        self._informers = {
            kind: informer(kind, store, POD_GROUP_LABEL)
            for kind, store in self.stores.kinds.items()
        }
        self._unlabelled = informer(REPLICA_SET, self.stores.unlabelled, _UNLABELLED)
        self._retries = RetryTracker(
            "read the workloads", self.interval, "until that works, an expected count may be absent"
        )
        self._changed = Signal()
        self._declared: set[GroupKey] = set()
        self._without_count: set[GroupKey] = set()
        self._warned: set[GroupKey] = set()
        self._warn_at = -math.inf

    @property
    def runnables(self) -> list[Runnable]:
        return [self] if self.reads_workloads else []

    @property
    def error(self) -> ApiError | None:
        errors = [self._informers[kind].error for kind in self._needed_kinds]
        if self._needs_unlabelled:
            errors.append(self._unlabelled.error)
        return next(filter(None, errors), None)

    @property
    def is_starting(self) -> bool:
        return not all(each.has_tried for each in self._in_use)

    def is_current(self, now: float) -> bool:
        """A sum needs every kind, even if the group seems to have only one."""
        kinds, source = self._needed_kinds, self._views.scope.read_namespace
        current = all(self.stores.kinds[kind].is_current(source, now) for kind in kinds)
        return current and not is_in_outage(self._cluster, self._views.progress, now)

    def of(self, group: GroupKey, now: float) -> Expected | None:
        return count if isinstance(count := self.judge(group, now), Expected) else None

    def judge(self, group: GroupKey, now: float) -> Expected | NoExpected | None:
        """None if no count is asked for."""
        if not self.setting.auto:
            return self.setting.fixed_for(group)
        pods = self._pods
        if not self.is_current(now) or (pods and pods.is_starting):
            return _NOT_READ
        if any(group.namespace in each.overflowed for each in self.stores.kinds.values()):
            return NoExpected(f"the namespace {group.namespace} has more workloads than the limit")
        needs_unlabelled = self.stores.templates(group) and not self._replica_sets_are_hidden
        if needs_unlabelled and not self.stores.unlabelled.is_complete(group.namespace, now):
            return NoExpected("the ReplicaSets that may run its pods are not known")
        known = pods.store.of(group) if pods else ()
        may_hide_zero = self._replica_sets_are_hidden
        count = self.stores.expected(group, known, may_hide_zero=may_hide_zero)
        if count == (0, 0) and (view := self._views.get(group)):
            leases = (each.lease for each in view.store.leases.values())
            return self.stores.doubt_of_zero(group, leases) or count
        if not (pods and known) or pods.is_complete(group.namespace, now):
            return count
        # The last pods that we saw are reason enough for doubt, but not for a number.
        without_pods = self.stores.expected(group, (), may_hide_zero=may_hide_zero)
        return count if count == without_pods else NoExpected("the pods are not known")

    def shown(self, now: float) -> object:
        """This changes whenever a result of `of` may have changed."""
        return (
            [each.revision for each in self.stores.kinds.values()],
            self.stores.unlabelled.shown(now),
            self.is_current(now),
            self.error is None,
        )

    def describe(self) -> list[str]:
        return ["following the workloads"]

    def samples(self) -> Iterator[Sample]:
        now = monotonic()
        if self.reads_workloads:
            complete = not self.stores.has_overflowed
            source = self._views.scope.read_namespace
            if self._needs_unlabelled and not self.stores.unlabelled.is_current(source, now):
                complete = False
            yield _CURRENT, labels_of(source), self.is_current(now) and complete
        for view in self._views:
            if (count := self.of(view.key, now)) is not None:
                yield _LEAST, (labels := labels_of(*view.key)), count.least
                yield _MOST, labels, count.most

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for each in self._informers.values():
                tasks.create_task(each.run(self._changed.notify, self._retries.failed))
            unlabelled: asyncio.Task[None] | None = None
            while True:
                now, seen = self.mark_alive(), self.shown(monotonic())
                if self._replica_sets_are_hidden:
                    self.stores.kinds[REPLICA_SET].forget(self._views.scope.read_namespace, now)
                self._declare()
                # Most installs never need this watch, and it costs 1,000 requests a day.
                if self._needs_unlabelled:
                    unlabelled = unlabelled or tasks.create_task(self._follow_unlabelled())
                elif unlabelled is not None:
                    unlabelled.cancel()
                    unlabelled = None
                # A ReplicaSet that we missed would show through its pods, and take the count away.
                can_relax = self._pods is not None and not self.stores.counts_replica_sets()
                self._informers[REPLICA_SET].is_relaxed = can_relax
                if not any(each.is_failing for each in self._in_use):
                    self._retries.succeeded()
                self._warn_of_missing_counts(now)
                await asyncio.sleep(_REST_SECONDS_PER_GROUP * len(self._declared))
                if seen == self.shown(monotonic()):
                    await self._changed.wait(now + self.interval)

    async def close(self) -> None:
        informers = *self._informers.values(), self._unlabelled
        await asyncio.gather(*(each.close() for each in informers))

    async def list_once(self) -> None:
        """After a failure, `error` says why."""
        await asyncio.gather(*(each.list_once() for each in self._informers.values()))
        if self._needs_unlabelled:
            await self._unlabelled.list_once()
        self._declare()

    async def _follow_unlabelled(self) -> None:
        try:
            await self._unlabelled.run(self._changed.notify, self._retries.failed)
        finally:
            self.stores.unlabelled.forget(self._views.scope.read_namespace, monotonic())

    @property
    def _needs_unlabelled(self) -> bool:
        return not self._replica_sets_are_hidden and self.stores.has_templates()

    @property
    def _in_use(self) -> list[Informer[Workload]]:
        return [*self._informers.values(), *([self._unlabelled] if self._needs_unlabelled else [])]

    @property
    def _needed_kinds(self) -> tuple[str, ...]:
        """A Role that does not allow ReplicaSets still gives most counts."""
        return LABELLED_KINDS if self._replica_sets_are_hidden else KINDS

    @property
    def _replica_sets_are_hidden(self) -> bool:
        error = self._informers[REPLICA_SET].error
        return error is not None and error.status == HTTPStatus.FORBIDDEN

    def _declare(self) -> None:
        if not self._views.scope.all_groups:
            return
        groups = self.stores.labelled_groups()
        others = self.stores.kinds[REPLICA_SET].groups.keys() - groups
        if others := set(filter(self.stores.has_workload, others)):
            # The label came with their pods, which may hold their Leases in another namespace.
            names = {key.name for key in others}
            groups |= others - {
                GroupKey(namespace, view.key.name)
                for view in self._views
                if view.key.name in names
                for namespace in namespaces_named(view.store.leases.values()) - {view.key.namespace}
            }
        if groups != self._declared:
            self._declared = groups
            self._views.set_workloads(groups, self._cluster.clock.instant())

    def _warn_of_missing_counts(self, now: float) -> None:
        """Once a reason has lasted for an interval, because the watches do not keep in step."""
        is_starting = self._pods is not None and self._pods.is_starting
        if now < self._warn_at or is_starting or not self.is_current(now):
            return
        self._warn_at, whys = now + self.interval, {}
        for view in self._views:
            count = self.judge(view.key, now)
            if isinstance(count, NoExpected) and (count.has_workload or not view.discovered):
                whys[view.key] = count.why
        lasting = whys.keys() & self._without_count
        for group in sorted(lasting - self._warned)[:MOST_LINES]:
            line, name = "group %s has no expected count: %s", self._views.scope.label_of(group)
            log.warning(line, name, whys[group], extra={"event": "no_workload"})
        self._without_count, self._warned = set(whys), lasting
