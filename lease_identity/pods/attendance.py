"""Compares the members of a group with its pods and workloads. Every reader reports this."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from lease_identity.kube.cluster import Cluster
from lease_identity.lease.lease import Lease
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.pods.reader import PodReader
from lease_identity.pods.rules.missing import (
    MissingPod,
    Reason,
    has_stopped,
    match,
    missing_pods,
    server_tag,
)
from lease_identity.pods.rules.status import PodStatus
from lease_identity.pods.settings import Expected
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.snapshot import Current

_MOST_NAMED = 5
_NONE_MISSING = dict.fromkeys(Reason, 0)

_LIVE = Series("live_members", "The count that should fit the expected count; absent if not known.")
_MISSING = Series("missing_pods", "Pods with no live Lease; absent if not known.", by="reason")
_INFO = Series("missing_pod_info", f"1 for each of at most {_MOST_NAMED} missing pods of a group.")
_STOPPED = Series("stopped", "1 for a discovered group that was removed on purpose.")


class Roll(NamedTuple):
    """Who is there, in one group."""

    live: int  # Under `auto`, members in the same pod count once.
    missing: list[MissingPod] | None  # None if the pods are not known.
    stopped: bool  # It was removed on purpose, and only its Leases are left.


class FromPod(NamedTuple):
    """What a member's pod adds to the member."""

    status: PodStatus | None = None
    image_tag: str | None = None


class Attendance:
    def __init__(
        self,
        cluster: Cluster,
        views: GroupViews,
        expected: ExpectedCounts | None = None,
        pods: PodReader | None = None,
    ) -> None:
        self._clock = cluster.clock
        self._views = views
        self._expected = expected
        self._pods = pods

    def expected(self, key: GroupKey, now: float) -> Expected | None:
        return self._expected.of(key, now) if self._expected else None

    def from_pod(self, lease: Lease, now: float) -> FromPod:
        pod = self._pods.pod_of(lease, now) if self._pods else None
        return FromPod(pod.status, server_tag(lease, pod)) if pod else FromPod()

    def take(self, key: GroupKey, group: Current, now: float) -> Roll:
        reader, expected, missing = self._pods, self._expected, None
        pods = reader.pods_of(key, group, now) if reader else None
        pod_of = reader.store.pod_of if reader and pods is not None else _no_pod
        matching = match(group, pod_of)
        stores = expected.stores if expected and expected.is_current(now) else None
        if pods is not None:
            workloads, time = stores.of(key) if stores else (), self._clock.server_time()
            missing = missing_pods(key.namespace, matching, pods, workloads, monotonic(), time)
        is_left = group.discovered and not matching.live and stores and not any(stores.of(key))
        stopped = bool(is_left) and has_stopped(group, missing, pod_of)
        return Roll(
            matching.live_pods if expected and expected.setting.auto else matching.live,
            missing,
            stopped,
        )

    def shown(self, now: float) -> object:
        """This changes whenever the pods or the workloads may have changed an answer."""
        return [each.shown(now) for each in (self._expected, self._pods) if each]

    def samples(self) -> Iterator[Sample]:
        now = monotonic()
        for view in self._views:
            if not isinstance(group := view.snapshot(now), Current):
                continue
            labels, roll = labels_of(*view.key), self.take(view.key, group, now)
            yield _LIVE, labels, roll.live
            yield _STOPPED, labels, roll.stopped or None
            if roll.missing is not None:
                reasons = Counter(each.reason for each in roll.missing)
                yield _MISSING, labels, _NONE_MISSING | reasons
                for each in roll.missing[:_MOST_NAMED]:
                    yield _INFO, {**labels, "pod": each.pod, "reason": str(each.reason)}, 1


def _no_pod(_: Lease) -> None:
    return None
