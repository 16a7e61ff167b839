"""The Prometheus series. Each is read from the loops at the scrape, so that none can be old."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lease_identity.core.renewals import HolderState
from lease_identity.kube.clock import monotonic
from lease_identity.loops.heartbeat import Heartbeat
from lease_identity.loops.parts import Parts
from lease_identity.loops.viewer import Viewer

_PREFIX = "lease_identity_"
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_HELP = {
    "leases": "Leases in each state; absent while the view is not current.",
    "on_time_leases": "Leases no older than 2 intervals; absent while the view is not current.",
    "max_overdue_seconds": "How far past its duration the oldest Lease is; absent while the view "
    "is not current.",
    "expected_members": "How many members the group should have.",
    "view_current": "1 while the view of the group is known to be true.",
    "last_sync_timestamp_seconds": "When the view was last known to be true, in server time.",
    "holder_state": "1 for the state that this holder is in.",
    "renewals_total": "Attempts to renew this instance's Lease.",
    "recreations_total": "Times that this instance's Lease was gone and was made again.",
    "gc_active": "1 while collection is on, our own Lease is on time and the view is current.",
    "gc_deletions_total": "Attempts to delete a Lease that was due.",
    "probes_total": "Health checks of the server beside this holder.",
    "clock_offset_seconds": "This machine's clock minus the API server's; 0 to 1 when it is true.",
    "build_info": "The version of lease-identity.",
}

_Sample = tuple[str, dict[str, str], float]


class Metrics(Collector):
    def __init__(self, parts: Parts, expected: int | None) -> None:
        self._parts = parts
        self._expected = expected
        self._version = version("lease-identity")
        self._renewals = {"success": 0, "failure": 0}
        self._latency = Histogram(
            f"{_PREFIX}renewal_duration_seconds",
            "How long each attempt to renew this instance's Lease took.",
            ("lease_namespace", "lease_group"),
            buckets=_BUCKETS,
            registry=None,
        )
        if parts.heartbeat is not None:
            self._own_latency = self._latency.labels(**_own_labels(parts.heartbeat))
            parts.heartbeat.on_attempt = self._note_attempt
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._samples():
            if name not in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                families[name] = kind(_PREFIX + name, _HELP[name])
            families[name].add_sample(_PREFIX + name, labels, value)
        yield from families.values()
        for family in self._latency.collect() if self._parts.heartbeat else ():
            family.samples = [each for each in family.samples if not each.name.endswith("_created")]
            yield family

    def _note_attempt(self, succeeded: bool, seconds: float) -> None:
        self._renewals["success" if succeeded else "failure"] += 1
        self._own_latency.observe(seconds)

    def _samples(self) -> Iterator[_Sample]:
        parts = self._parts
        yield "build_info", {"version": self._version}, 1
        if parts.viewer is not None:
            labels = _labels(parts.viewer.scope.namespace, parts.viewer.scope.main_group)
            if self._expected is not None:
                yield "expected_members", labels, self._expected
            yield from self._view_samples(parts.viewer)
        if parts.heartbeat is not None:
            labels = _own_labels(parts.heartbeat)
            state = parts.heartbeat.renewals.state
            yield from _each("holder_state", labels, "state", {s: s is state for s in HolderState})
            yield from _each("renewals_total", labels, "result", self._renewals)
            yield "recreations_total", labels, parts.heartbeat.recreations
            if parts.prober is not None:
                yield from _each("probes_total", labels, "result", parts.prober.results)
        if (offset := parts.clock.offset()) is not None:
            yield "clock_offset_seconds", labels, round(offset, 3)

    def _view_samples(self, viewer: Viewer) -> Iterator[_Sample]:
        for group, view in viewer.views.items():
            labels = _labels(viewer.scope.namespace, group)
            current = view.doubt(monotonic()) is None
            yield "view_current", labels, current
            if view.synced_time is not None:
                yield "last_sync_timestamp_seconds", labels, round(view.synced_time, 3)
            if current:
                counts = view.counts()
                yield from _each("leases", labels, "state", counts.leases)
                yield "on_time_leases", labels, counts.on_time
                yield "max_overdue_seconds", labels, round(counts.max_overdue, 3)
            if (collector := self._parts.collectors.get(group)) is not None:
                yield "gc_active", labels, collector.active
                yield from _each("gc_deletions_total", labels, "result", collector.results)


def _labels(namespace: str, group: str) -> dict[str, str]:
    return {"lease_namespace": namespace, "lease_group": group}


def _own_labels(heartbeat: Heartbeat) -> dict[str, str]:
    return _labels(heartbeat.claim.settings.namespace, heartbeat.claim.settings.group)


def _each(
    name: str, labels: dict[str, str], label: str, values: Mapping[Any, float]
) -> Iterator[_Sample]:
    return ((name, {**labels, label: str(key)}, value) for key, value in values.items())
