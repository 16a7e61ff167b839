"""How a part declares its Prometheus series. A holder without metrics loads no client library."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

Labels = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Series:
    name: str  # Without the prefix. The name of a counter ends in `_total`.
    help: str
    by: str = ""  # One more label. Each value is then a mapping, with a number for each label.
    buckets: tuple[float, ...] = ()  # Each value is then a `Histogram`.

    def __post_init__(self) -> None:
        DECLARED.append(self)


DECLARED: list[Series] = []


class Histogram:
    def __init__(self, series: Series) -> None:
        self.by_bucket = [0] * (len(series.buckets) + 1)  # The last bucket has no upper limit.
        self.total = 0.0
        self._buckets = series.buckets

    def add(self, value: float) -> None:
        self.by_bucket[bisect_left(self._buckets, value)] += 1
        self.total += value


Value = float | Mapping[Any, float] | Histogram
# With no labels, it gets those of the instance. With no value, it is absent.
Sample = tuple[Series, Labels | None, Value | None]


class Source(Protocol):
    def samples(self) -> Iterable[Sample]:
        """Called for each scrape, so that no value is ever out of date."""


class MetricSources(NamedTuple):
    labels: Labels  # For the series about the instance itself.
    parts: Sequence[Source]


def labels_of(namespace: str | None, group: str | None = None) -> Labels:
    labels = {"lease_namespace": namespace, "lease_group": group}
    return {name: value for name, value in labels.items() if value is not None}
