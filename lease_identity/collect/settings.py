"""The settings of the collector."""

import enum

from lease_identity.runtime.settings import SettingError, Settings, setting, whole_number
from lease_identity.runtime.text import quoted

DEFAULT_GC_CONCURRENCY = 16
_MOST_GC_CONCURRENCY = 256


class GcMode(enum.StrEnum):
    ON = "on"
    OFF = "off"
    DRY_RUN = "dry-run"


def _to_gc_mode(_: str, value: str | bool) -> GcMode:
    if isinstance(value, bool):
        return GcMode.ON if value else GcMode.OFF
    if (word := str(value).lower()) not in list(GcMode):
        raise SettingError("gc", f"{quoted(value)} is not valid; use on, off or dry-run")
    return GcMode(word)


class CollectorSettings(Settings):
    gc: GcMode = setting(
        _to_gc_mode,
        "Whether to delete expired Leases. dry-run only logs and counts them.",
        default="on",
        choices=tuple(map(str, GcMode)),
    )
    gc_concurrency: int = whole_number(
        f"The maximum number of deletions at the same time, up to {_MOST_GC_CONCURRENCY}.",
        _MOST_GC_CONCURRENCY,
        default=DEFAULT_GC_CONCURRENCY,
    )
