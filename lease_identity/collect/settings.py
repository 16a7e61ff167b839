"""The settings of the collector."""

import enum
from dataclasses import dataclass

from lease_identity.runtime.settings import SettingError, check_whole_number
from lease_identity.runtime.text import quoted

DEFAULT_GC_CONCURRENCY = 16
MOST_GC_CONCURRENCY = 256


class GcMode(enum.StrEnum):
    ON = "on"
    OFF = "off"
    DRY_RUN = "dry-run"


@dataclass(frozen=True)
class CollectorSettings:
    mode: GcMode
    concurrency: int

    def __post_init__(self) -> None:
        check_whole_number("gc_concurrency", self.concurrency, 1, MOST_GC_CONCURRENCY)


def to_gc_mode(value: str | bool) -> GcMode:
    if isinstance(value, bool):
        return GcMode.ON if value else GcMode.OFF
    if (word := str(value).lower()) not in list(GcMode):
        raise SettingError("gc", f"{quoted(value)} is not valid; use on, off or dry-run")
    return GcMode(word)
