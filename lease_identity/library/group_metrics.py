"""`group.metrics()`: the series of `run`, for the program's own registry."""

import contextlib
from collections.abc import Callable, Iterable

from prometheus_client import Metric
from prometheus_client.registry import Collector

from lease_identity.library.publisher import Publisher
from lease_identity.report.metrics import Metrics, empty_families

_COLLECT_SECONDS = 5.0


class GroupMetrics(Collector):
    def __init__(self, current: Callable[[], Publisher | None]) -> None:
        self._current = current

    def describe(self) -> Iterable[Metric]:
        return empty_families()

    def collect(self) -> Iterable[Metric]:
        """The values are read in the thread that changes them. If it does not run, none is."""
        if (publisher := self._current()) is None or not publisher.thread.running:
            return []
        metrics = Metrics(publisher.reflector.clock, publisher.metrics)
        with contextlib.suppress(TimeoutError):
            return publisher.thread.call(metrics.collect).result(_COLLECT_SECONDS)
        return []
