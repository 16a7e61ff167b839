"""The pods that have our label: in the namespace of the Leases, and in those that members name."""

import asyncio
import math
from collections.abc import Callable, Iterable, Set
from itertools import chain

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, not_granted
from lease_identity.kube.resources import Resource
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.lease import Lease
from lease_identity.lease.naming import DEFAULT_GROUP, POD_GROUP_LABEL
from lease_identity.lease.profile import Pod
from lease_identity.pods.informer import Informer, is_in_outage, trusted_for, watch_seconds
from lease_identity.pods.rules.status import ObservedPod, read_pod
from lease_identity.pods.rules.store import PodStore
from lease_identity.pods.rules.workloads import deployment_of, group_key
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Inbox, Signal, monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import some_of
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey, Scope, group_selector
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.store import Progress

MOST_OTHER_NAMESPACES = 16  # Each takes a connection.
_FALLBACK = (
    "until that works, no missing pod is named, and a crash shows only after missed renewals"
)


def pod_advice(_refusal: str, verb: str, namespace: str | None) -> str:
    role = "a Role there" if namespace else "a ClusterRole"
    return f"{not_granted(verb, 'pods', namespace)}; grant list and watch in {role}"


PODS = Resource("Pod", "v1", lambda body: read_pod(body, monotonic()), 250, pod_advice)


def pod_selector(scope: Scope) -> str:
    """The shipped pods have the default label, whichever group they join."""
    names = [] if scope.all_groups else sorted({*scope.groups, DEFAULT_GROUP})
    return group_selector(POD_GROUP_LABEL, names)


def namespaces_named(members: Iterable[ObservedLease]) -> set[str]:
    return {pod.namespace for each in members if (pod := each.lease.profile.pod)}


class PodReports:
    """What kopf's watch tells a `PodReader`. Any thread may call these methods."""

    def __init__(
        self, store: PodStore, progress: Progress, source: str | None, retries: RetryTracker
    ) -> None:
        self.interval = progress.interval
        self.progress = progress
        self.watch_seconds = watch_seconds(self.interval)
        self.inbox: Inbox[Callable[[], object]] = Inbox()
        self.has_tried = False
        self._store = store
        self._source = source
        self._retries = retries

    def report_pod(self, pod: ObservedPod) -> None:
        self.inbox.put(lambda: self._store.put(pod))

    def report_deletion(self, pod: ObservedPod) -> None:
        """`pod` is its last version."""
        self.report_pod(pod)
        self.inbox.put(lambda: self._store.remove(pod.namespace, pod.uid, monotonic()))

    def report_list(self, uids: Set[str]) -> None:
        self.inbox.put(lambda: self._store.keep_only(self._source, uids, monotonic()))

    def report_watch(self) -> None:
        """A watch is open, and every pod before it has been reported."""
        until = monotonic() + trusted_for(self.watch_seconds, self.interval)
        self.inbox.put(lambda: self._settle(until, None))

    def report_no_watch(self) -> None:
        until = monotonic() + self.interval
        self.inbox.put(lambda: self._store.distrust(self._source, until))

    def report_failure(self, error: ApiError) -> None:
        self.inbox.put(lambda: self._settle(-math.inf, error))

    def _settle(self, until: float, error: ApiError | None) -> None:
        self._store.trust(self._source, until)
        self.has_tried = True
        if error is None:
            self._retries.succeeded()
        else:
            self._retries.failed(error)


class PodReader(Runnable):
    name = "pods"

    def __init__(
        self,
        cluster: Cluster,
        views: GroupViews,
        own_pod: Pod | None = None,
        deadline: float | None = None,
        *,
        through_kopf: bool = False,
    ) -> None:
        """With `through_kopf`, the pods in the namespace of the Leases come from `reports`."""
        scope = views.scope
        super().__init__(scope.renew_interval)

        def group_of(pod: ObservedPod) -> GroupKey | None:
            deployment = deployment_of(pod.name) if pod.group is None else ""
            return group_key(pod.namespace, pod.group, deployment, scope, own_pod)

        self.store = PodStore(group_of, self.interval)
        self.changed = Signal()
        self._cluster = cluster
        self._views = views
        self._deadline = deadline
        self._home = scope.read_namespace
        self._informers: dict[str | None, Informer[ObservedPod]] = {}
        self._named: dict[GroupKey, tuple[int, set[str]]] = {}  # With the revision of the group.
        self._overflowed: set[str] = set()
        retries = RetryTracker("watch the pods", self.interval, _FALLBACK)
        self.reports = (
            PodReports(self.store, views.progress, self._home, retries) if through_kopf else None
        )
        self._selector = pod_selector(scope)

    @property
    def error(self) -> ApiError | None:
        return next(filter(None, (each.error for each in self._informers.values())), None)

    @property
    def is_starting(self) -> bool:
        home = self.reports or self._informers.get(self._home)
        return home is None or not home.has_tried

    def is_complete(self, namespace: str, now: float) -> bool:
        in_outage = is_in_outage(self._cluster, self._views.progress, now)
        return not in_outage and self.store.is_complete(namespace, now)

    def pod_of(self, lease: Lease, now: float) -> ObservedPod | None:
        pod = self.store.pod_of(lease)
        return pod if pod and self.is_complete(pod.namespace, now) else None

    def pods_of(self, key: GroupKey, group: Current, now: float) -> Iterable[ObservedPod] | None:
        """None unless they are all known."""
        members = group.leases.values()
        others = namespaces_named(members) - {key.namespace}
        if not all(self.is_complete(namespace, now) for namespace in (key.namespace, *others)):
            return None
        found = [self.store.of(key)]
        for namespace in others:
            pods = self.store.of(there := GroupKey(namespace, key.name))
            if (view := self._views.get(there)) and view.store.annotated:  # A group of its own.
                ours = {pod.uid for each in members if (pod := self.store.pod_of(each.lease))}
                pods = [pod for pod in pods if pod.uid in ours]
            found.append(pods)
        return chain(*found)

    def shown(self, now: float) -> object:
        """This changes whenever an answer may have changed."""
        return self.store.shown(now), is_in_outage(self._cluster, self._views.progress, now)

    def describe(self) -> list[str]:
        return ["watching pods"]

    async def list_once(self) -> None:
        """After a failure, `error` says why."""
        self._informers = {source: self._new_informer(source) for source in self._sources()}
        await asyncio.gather(*(each.list_once() for each in self._informers.values()))

    async def run(self) -> None:
        running: dict[str | None, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            if self.reports is not None:
                tasks.create_task(self._apply_reports(self.reports))
            while True:
                now, sources = self.mark_alive(), self._sources()
                for source in sources - running.keys():
                    running[source] = tasks.create_task(self._follow(source))
                for source in running.keys() - sources:
                    running.pop(source).cancel()
                self.store.forget_gone(now)
                self._warn_of_overflow()
                await asyncio.sleep(timing.POLL * self.interval)

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._informers.values()))

    def _sources(self) -> set[str | None]:
        named, before = {}, self._named
        for view in self._views if self._home else ():
            revision, namespaces = before.get(view.key, (None, set()))
            if revision != view.store.revision:
                namespaces = namespaces_named(view.store.leases.values())
            named[view.key] = view.store.revision, namespaces
        self._named = named
        others = {each for _, namespaces in named.values() for each in namespaces} - {self._home}
        return {*sorted(others)[:MOST_OTHER_NAMESPACES], *([] if self.reports else [self._home])}

    def _new_informer(self, source: str | None) -> Informer[ObservedPod]:
        progress = self._views.progress
        return Informer(
            self._cluster, PODS, self.store, source, self._selector, progress, self._deadline
        )

    async def _follow(self, source: str | None) -> None:
        informer = self._informers[source] = self._new_informer(source)
        retries = RetryTracker("watch the pods", self.interval, _FALLBACK)

        def changed() -> None:
            self.changed.notify()
            if not informer.is_failing:
                retries.succeeded()

        try:
            await informer.run(changed, retries.failed)
        finally:
            self.store.forget(source, monotonic())
            del self._informers[source]
            await informer.close()

    async def _apply_reports(self, reports: PodReports) -> None:
        while True:
            for update in await reports.inbox.take():
                update()
            self.changed.notify()

    def _warn_of_overflow(self) -> None:
        if new := self.store.overflowed - self._overflowed:
            line = "there are more pods than the limit, so those in %s are not known"
            log.warning(line, some_of(sorted(new)), extra={"event": "over_limit"})
        self._overflowed = set(self.store.overflowed)
