"""The Prometheus series. Each is read from the loops at scrape time, so it is never out of date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from prometheus_client import registry
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from lease_identity.collect.collector import Collector
from lease_identity.hold.heartbeat import BUCKET_SECONDS, Heartbeat
from lease_identity.hold.rules import HolderState
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.report.events import EventPoster
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import LogQueue
from lease_identity.runtime.manager import Runnable, find_runnable
from lease_identity.runtime.version import VERSION
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.view import View

_PREFIX = "lease_identity_"
_DURATIONS = "renewal_duration_seconds"
_HELP = {
    "leases": "Leases in each state; absent while the view is not current.",
    "on_time_leases": "Leases no older than 2 intervals; absent while the view is not current.",
    "max_overdue_seconds": "How long ago the oldest expired Lease expired; absent while the view "
    "is not current.",
    "versions": "Different versions among the members that have not ended; absent while the view "
    "is not current.",
    "last_join_timestamp_seconds": "When the newest member joined, by its own clock.",
    "last_loss_timestamp_seconds": "The last renewal of the latest member that went down without a "
    "clean stop, by its own clock.",
    "expected_members": "How many members should be live, at least; absent if not known.",
    "expected_members_max": "How many members should be live, at most; absent if not known.",
    "discovered": "1 for a group that was discovered, and that no setting names.",
    "all_groups_current": "1 while it is known which groups have Leases, and none is left out.",
    "workloads_current": "1 while the workloads are known.",
    "events_total": "Kubernetes Events that this instance had to post.",
    "view_current": "1 while the view of the group is current.",
    "last_sync_timestamp_seconds": "When the view was last current, by the API server's clock.",
    "holder_state": "1 for the state that this holder is in.",
    "renewals_total": "Attempts to renew this instance's Lease.",
    _DURATIONS: "How long each attempt to renew this instance's Lease took.",
    "recreations_total": "How many times this instance's Lease was gone and was created again.",
    "gc_active": "1 while collection is on, our own Lease is on time and the view is current.",
    "gc_deletions_total": "Attempts to delete a Lease that was due.",
    "probes_total": "Health checks of the server next to this holder.",
    "clock_offset_seconds": "This machine's clock minus the API server's; 0 to 1 if it is correct.",
    "log_lines_dropped_total": "Log lines that were lost because the log was blocked or broken.",
    "build_info": "The version of lease-identity.",
}

# The server stops with the heartbeat, so a series for `stopped` would always be 0.
_EXPORTED_STATES = [state for state in HolderState if state is not HolderState.STOPPED]


class _ByLabel(NamedTuple):
    """Several samples, one for each value of one more label."""

    label: str
    values: Mapping[Any, float]


_Reading = tuple[dict[str, str], float | _ByLabel]
_Sample = tuple[str, dict[str, str], float | _ByLabel]


class Metrics(registry.Collector):
    def __init__(self, runnables: Sequence[Runnable], expected: ExpectedCounts | None) -> None:
        """Without `expected`, there are no series about groups."""
        self._runnables = runnables
        self._expected = expected

    def collect(self) -> Iterable[Metric]:
        """All values are read at once. A family takes much memory, so each is built when needed."""
        readings: dict[str, list[_Reading]] = defaultdict(list)
        for name, labels, value in self._samples():
            readings[name].append((labels, value))
        for name in [*readings]:
            yield _family(name, readings.pop(name))
        yield from (_durations(each) for each in self._runnables if isinstance(each, Heartbeat))

    def _samples(self) -> Iterator[_Sample]:
        yield "build_info", {"version": VERSION}, 1
        # They share one clock. A heartbeat comes first, so the series has its labels.
        first = next(each for each in self._runnables if isinstance(each, Heartbeat | Reflector))
        for each in self._runnables:
            match each:
                case Heartbeat():
                    yield from _holder_samples(each)
                case Reflector() if self._expected is not None:
                    collector = find_runnable(self._runnables, Collector)
                    yield from _scope_samples(each, self._expected, collector)
                case EventPoster():
                    yield "events_total", _own_labels(first), _ByLabel("result", each.results)
        if (offset := first.clock.offset()) is not None:
            yield "clock_offset_seconds", _own_labels(first), round(offset, 3)
        yield "log_lines_dropped_total", _own_labels(first), LogQueue.dropped_in_process


def empty_families() -> list[Metric]:
    """Every name that may be exported, so that a registry can refuse a second source of them."""
    histogram = HistogramMetricFamily(_PREFIX + _DURATIONS, _HELP[_DURATIONS])
    return [histogram, *(_family(name, []) for name in _HELP if name != _DURATIONS)]


def _holder_samples(heartbeat: Heartbeat) -> Iterator[_Sample]:
    labels, state = _own_labels(heartbeat), heartbeat.renewals.state
    yield "holder_state", labels, _ByLabel("state", {s: s is state for s in _EXPORTED_STATES})
    yield "renewals_total", labels, _ByLabel("result", heartbeat.attempts.results)
    yield "recreations_total", labels, heartbeat.recreations
    if heartbeat.prober is not None:
        yield "probes_total", labels, _ByLabel("result", heartbeat.prober.results)


def _scope_samples(
    reflector: Reflector, expected: ExpectedCounts, collector: Collector | None
) -> Iterator[_Sample]:
    views, now = reflector.views, monotonic()
    if reflector.scope.all_groups:
        current = views.outage(now) is None and not views.groups_left_out
        yield "all_groups_current", _scope_labels(reflector), current
    if expected.workloads is not None:
        yield (
            "workloads_current",
            _scope_labels(reflector),
            expected.workloads.store.is_current(now),
        )
    for view in views:
        labels = _labels(*view.key)
        yield from _view_samples(view, labels, now)
        if (count := expected.of(view.key, now)) is not None:
            yield "expected_members", labels, count.least
            yield "expected_members_max", labels, count.most
        if collector is not None:
            yield "gc_active", labels, collector.is_active(view)
            yield "gc_deletions_total", labels, _ByLabel("result", collector.results(view))


def _view_samples(view: View, labels: dict[str, str], now: float) -> Iterator[_Sample]:
    current = view.not_current_reason(now) is None
    yield "view_current", labels, current
    if view.discovered:
        yield "discovered", labels, 1
    if view.synced_time is not None:
        yield "last_sync_timestamp_seconds", labels, round(view.synced_time, 3)
    if not current:
        return
    counts = view.counts()
    yield "leases", labels, _ByLabel("state", counts.leases)
    yield "on_time_leases", labels, counts.on_time
    yield "max_overdue_seconds", labels, round(counts.max_overdue, 3)
    yield "versions", labels, len(counts.versions)
    if counts.last_join is not None:
        yield "last_join_timestamp_seconds", labels, round(counts.last_join, 3)
    if counts.last_loss is not None:
        yield "last_loss_timestamp_seconds", labels, round(counts.last_loss, 3)


def _durations(heartbeat: Heartbeat) -> Metric:
    labels, attempts = _own_labels(heartbeat), heartbeat.attempts
    family = HistogramMetricFamily(_PREFIX + _DURATIONS, _HELP[_DURATIONS], labels=[*labels])
    bounds = [*map(str, BUCKET_SECONDS), "+Inf"]
    buckets = [*zip(bounds, accumulate(attempts.by_bucket), strict=True)]
    family.add_metric([*labels.values()], buckets, attempts.total_seconds)
    return family


def _labels(namespace: str, group: str) -> dict[str, str]:
    return {"lease_namespace": namespace, "lease_group": group}


def _own_labels(source: Heartbeat | Reflector) -> dict[str, str]:
    if isinstance(source, Heartbeat):
        return _labels(source.claim.settings.namespace, source.claim.settings.group)
    return _labels(*source.scope.main_group) if source.scope.groups else _scope_labels(source)


def _scope_labels(reflector: Reflector) -> dict[str, str]:
    namespace = reflector.scope.read_namespace
    return {} if namespace is None else {"lease_namespace": namespace}


def _family(name: str, readings: list[_Reading]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(full_name := _PREFIX + name, _HELP[name])
    for labels, value in readings:
        if isinstance(value, _ByLabel):
            for key, number in value.values.items():
                family.add_sample(full_name, {**labels, value.label: str(key)}, number)
        else:
            family.add_sample(full_name, labels, value)
    return family
