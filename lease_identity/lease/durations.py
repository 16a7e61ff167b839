"""Durations as Kubernetes reads and prints them. All values are seconds."""

import math
import re

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")
_PARTS = re.compile(rf"(?:{_PART.pattern})+")
_LONGEST_TEXT = 64

_MINUTE, _HOUR, _DAY, _YEAR = (60, "m"), (3600, "h"), (86400, "d"), (365 * 86400, "y")
# Below each bound, kubectl prints an age in these units.
_AGE_UNITS = (
    (2 * 60, [(1, "s")]),
    (10 * 60, [_MINUTE, (1, "s")]),
    (3 * 3600, [_MINUTE]),
    (8 * 3600, [_HOUR, _MINUTE]),
    (48 * 3600, [_HOUR]),
    (8 * 86400, [_DAY, _HOUR]),
    (2 * 365 * 86400, [_DAY]),
    (8 * 365 * 86400, [_YEAR, _DAY]),
    (math.inf, [_YEAR]),
)


def parse_duration(text: str) -> float | None:
    """Parse `500ms`, `1h30m` or a number of seconds. Return None for any other text."""
    text = text.strip()
    if len(text) > _LONGEST_TEXT:
        return None
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not _PARTS.fullmatch(text):
        return None
    return round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)), 9)


def format_duration(seconds: float) -> str:
    """Format a duration, to the microsecond, so that `parse_duration` and Go can parse it."""
    micros = round(seconds * 1e6)
    if 0 < micros < 1_000_000:
        return f"{micros / 1000:g}ms"
    minutes, micros = divmod(micros, 60_000_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (micros / 1e6, "s"))
    written = (f"{count:.6f}".rstrip("0").rstrip(".") + unit for count, unit in parts if count)
    return "".join(written) or "0s"


def format_age(seconds: float) -> str:
    """Format an age as kubectl does: `45s`, `3m12s`, `5h`."""
    left = max(0, int(seconds))
    text = ""
    for size, unit in next(units for bound, units in _AGE_UNITS if left < bound):
        count, left = divmod(left, size)
        if count:
            text += f"{count}{unit}"
    return text or "0s"
