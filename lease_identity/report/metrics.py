"""Turns the samples of an instance's parts into Prometheus families."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from prometheus_client import generate_latest, registry
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from lease_identity.kube.cluster import Clock
from lease_identity.runtime.logs import LogQueue
from lease_identity.runtime.metrics import (
    DECLARED,
    Histogram,
    Labels,
    MetricSources,
    Sample,
    Series,
    Source,
    Value,
)
from lease_identity.runtime.version import VERSION

_PREFIX = "lease_identity_"
_ROWS_AT_ONCE = 500
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})

_BUILD = Series("build_info", "The version of lease-identity.")
_CLOCK_OFFSET = Series(
    "clock_offset_seconds", "This machine's clock minus the API server's; 0 to 1 if it is correct."
)
_LOG_LINES_DROPPED = Series(
    "log_lines_dropped_total", "Log lines that were lost because the log was blocked or broken."
)


class Metrics(registry.Collector):
    def __init__(self, clock: Clock, sources: MetricSources) -> None:
        self._clock = clock
        self._labels = sources.labels
        self._sources = [*dict.fromkeys(sources.parts)]

    def samples(self) -> Iterator[Sample]:
        offset = self._clock.offset()
        yield _BUILD, {"version": VERSION}, 1
        yield _CLOCK_OFFSET, None, None if offset is None else round(offset, 3)
        yield _LOG_LINES_DROPPED, None, LogQueue.dropped_in_process

    def collect(self) -> list[Metric]:
        return [_family(series, *columns) for series, columns in self._read().items()]

    def text(self) -> Iterator[bytes]:
        """The text format, in short pieces. All values are from one moment."""
        for series, (labels, values) in self._read().items():
            if series.buckets:
                yield generate_latest(_OneFamily(_family(series, labels, values)))
                continue
            yield generate_latest(_OneFamily(_family(series, [], [])))  # HELP and TYPE.
            for start in range(0, len(labels), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                yield "".join(_lines(series, labels[rows], values[rows])).encode()

    def _read(self) -> dict[Series, tuple[list[Labels], list[Value]]]:
        columns: dict[Series, tuple[list[Labels], list[Value]]] = {}
        sources: list[Source] = [self, *self._sources]
        for source in sources:
            for series, labels, value in source.samples():
                if value is not None:
                    all_labels, values = columns.setdefault(series, ([], []))
                    all_labels.append(self._labels if labels is None else labels)
                    values.append(value)
        return columns


class _OneFamily(registry.Collector):
    def __init__(self, family: Metric) -> None:
        self._family = family

    def collect(self) -> list[Metric]:
        return [self._family]


def _lines(series: Series, all_labels: Sequence[Labels], values: Sequence[Value]) -> Iterator[str]:
    """prometheus-client escapes each label of each sample, too slowly for thousands of groups."""
    name = _PREFIX + series.name
    for labels, value in zip(all_labels, values, strict=True):
        pairs = [f'{key}="{text.translate(_ESCAPES)}"' for key, text in sorted(labels.items())]
        if isinstance(value, Mapping):  # Its keys are our own words.
            start = f'{name}{{{",".join([*pairs, series.by])}="'
            yield from [f'{start}{key}"}} {float(number)}\n' for key, number in value.items()]
        elif not isinstance(value, Histogram):
            in_braces = "{" + ",".join(pairs) + "}" if pairs else ""
            yield f"{name}{in_braces} {float(value)}\n"


def empty_families() -> list[Metric]:
    """The names that may be exported, so that a registry can refuse a second source of them."""
    return [_family(series, [], []) for series in DECLARED]


def _family(series: Series, all_labels: Sequence[Labels], values: Sequence[Value]) -> Metric:
    name = _PREFIX + series.name
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = (HistogramMetricFamily if series.buckets else kind)(name, series.help)
    for labels, value in zip(all_labels, values, strict=True):
        if isinstance(value, Histogram):
            bounds = [*map(str, series.buckets), "+Inf"]
            for bound, count in zip(bounds, accumulate(value.by_bucket), strict=True):
                family.add_sample(f"{name}_bucket", {**labels, "le": bound}, count)
            family.add_sample(f"{name}_count", {**labels}, sum(value.by_bucket))
            family.add_sample(f"{name}_sum", {**labels}, value.total)
        elif isinstance(value, Mapping):
            for key, number in value.items():
                family.add_sample(name, {**labels, series.by: str(key)}, number)
        else:
            family.add_sample(name, {**labels}, value)
    return family
