"""A holder's resource use, and its JSON. A number that is not known is None, and never 0."""

from dataclasses import dataclass
from typing import Any

from lease_identity.lease.annotation_json import read_object

LONGEST_STATS = 400  # Characters. A view keeps this text for each Lease.

_SCOPES = ("container", "process")
_LARGEST_NUMBER = 2**63 - 1
# Each field, and its name in JSON.
_COMMON = {
    "cpu_seconds": "cpuSeconds",
    "working_set_bytes": "workingSetBytes",
    "page_faults": "pageFaults",
    "process_count": "processCount",
}
_LINUX = {**_COMMON, "rss_bytes": "rssBytes", "usage_bytes": "usageBytes"}
_WINDOWS = {**_COMMON, "commit_bytes": "commitBytes"}


@dataclass(frozen=True, slots=True, kw_only=True)
class _Usage:
    cpu_seconds: float | None = None
    working_set_bytes: int | None = None
    page_faults: int | None = None
    process_count: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LinuxStats(_Usage):
    rss_bytes: int | None = None
    usage_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WindowsStats(_Usage):
    commit_bytes: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """The use at the last renewal. Either `linux` or `windows` is set."""

    scope: str | None = None
    """What was measured: the holder's `container`, or only its `process`."""
    linux: LinuxStats | None = None
    windows: WindowsStats | None = None


def stats_document(stats: Stats) -> dict[str, Any]:
    document: dict[str, Any] = {"scope": stats.scope} if stats.scope else {}
    for system, names in (("linux", _LINUX), ("windows", _WINDOWS)):
        if (usage := getattr(stats, system)) is not None:
            values = {name: getattr(usage, field) for field, name in names.items()}
            document[system] = {name: value for name, value in values.items() if value is not None}
    return document


def read_stats(text: str | None) -> Stats | None:
    document = read_object(text)
    scope = document["scope"] if document.get("scope") in _SCOPES else None
    if numbers := _read_numbers(document.get("linux"), _LINUX):
        return Stats(scope=scope, linux=LinuxStats(**numbers))
    if numbers := _read_numbers(document.get("windows"), _WINDOWS):
        return Stats(scope=scope, windows=WindowsStats(**numbers))
    return None


def _read_numbers(document: object, names: dict[str, str]) -> dict[str, Any]:
    numbers = {}
    for field, name in names.items():
        value: Any = document.get(name) if isinstance(document, dict) else None
        kinds = (int, float) if field == "cpu_seconds" else (int,)
        if type(value) in kinds and 0 <= value <= _LARGEST_NUMBER:
            numbers[field] = value
    return numbers
