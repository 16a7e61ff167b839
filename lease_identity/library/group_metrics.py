"""`group.metrics()`: the series of `run`, for the program's own registry."""

import contextlib
from collections.abc import Callable, Iterable

from prometheus_client import Metric
from prometheus_client.registry import Collector

from lease_identity.library.group_run import GroupRun
from lease_identity.report.metrics import Metrics, empty_families

_COLLECT_SECONDS = 5.0


class GroupMetrics(Collector):
    def __init__(self, current_run: Callable[[], GroupRun | None]) -> None:
        self._current_run = current_run

    def describe(self) -> Iterable[Metric]:
        return empty_families()

    def collect(self) -> Iterable[Metric]:
        """The values are read in the thread that changes them. If it does not run, none is."""
        if (run := self._current_run()) is None or not run.thread.running:
            return []
        holder = run.publisher.heartbeat.runnables if run.publisher.heartbeat else []
        runnables = [*dict.fromkeys([*holder, *run.thread.manager.runnables])]
        metrics = Metrics(runnables, run.publisher.expected)
        with contextlib.suppress(TimeoutError):
            return run.thread.call(lambda: [*metrics.collect()]).result(_COLLECT_SECONDS)
        return []
