"""The error for an invalid setting, and a way to keep secrets out of errors."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration, parse_duration
from lease_identity.runtime.text import quoted

DEFAULT_RENEW_INTERVAL = 10.0

Duration = str | float | timedelta

_SHORTEST_INTERVAL = 0.01
LONGEST_DURATION = 2**31 - 1  # leaseDurationSeconds is an int32.

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:\[\]/\s]*)):(?P<port>[0-9]{1,5})")


class SettingError(ValueError):
    """An invalid setting. `setting` is its keyword (`renew_interval`); `problem` is the message."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(setting, problem)
        self.setting = setting
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.setting}: {self.problem}"


@contextmanager
def importing_grpc(setting: str, feature: str = "this") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        advice = "run pip install '.[grpc]' in a clone of the repository"
        raise SettingError(setting, f"{feature} needs the 'grpc' extra; {advice}") from None


def check_switch(setting: str, value: bool) -> None:
    if not isinstance(value, bool):
        raise SettingError(setting, f"{quoted(value)} is not valid; use True or False")


def check_whole_number(setting: str, value: int, least: int, most: int | None = None) -> None:
    if type(value) is not int or value < least or (most is not None and value > most):
        raise SettingError(setting, whole_number_advice(least, most))


def whole_number_advice(least: float | None, most: float | None) -> str:
    return f"use a whole number, {least} " + ("or more" if most is None else f"to {most}")


def to_seconds(setting: str, value: Duration) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    seconds = parse_duration(value) if isinstance(value, str) else None
    if seconds is None:
        raise SettingError(
            setting, f"{quoted(value)} is not a valid duration; examples: 500ms, 10s, 1h30m"
        )
    return seconds


def to_timeout(setting: str, value: Duration, *, may_be_zero: bool = False) -> float:
    seconds = to_seconds(setting, value)
    if not (0 < seconds <= LONGEST_DURATION or (may_be_zero and seconds == 0)):
        least = "0 or more" if may_be_zero else "more than 0"
        raise SettingError(
            setting,
            f"{quoted(value)} is not a valid timeout; use {least} and at most {LONGEST_DURATION}s",
        )
    return seconds


def check_namespace(namespace: str) -> None:
    if not (isinstance(namespace, str) and naming.is_namespace(namespace)):
        raise SettingError(
            "namespace",
            f"{quoted(namespace)} is not a valid namespace name; use up to 63 lower-case letters, "
            "digits and '-', with a letter or digit at both ends",
        )


def check_group(setting: str, group: str) -> None:
    if not (isinstance(group, str) and naming.is_group(group)):
        raise SettingError(
            setting,
            f"{quoted(group)} is not a valid group name; use up to 63 lower-case letters, digits, "
            "'-' and '.', with a letter or digit at both ends and on both sides of each '.'",
        )


def check_interval(interval: float) -> None:
    if not _SHORTEST_INTERVAL <= interval <= 86400:
        raise SettingError(
            "renew_interval",
            f"{interval:g}s is out of range; use {format_duration(_SHORTEST_INTERVAL)} to 24h",
        )


class Address(NamedTuple):
    host: str  # "" is every interface.
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(setting: str, text: str | None) -> Address | None:
    if text is None or str(text).lower() == "off":
        return None
    match = _ADDRESS.fullmatch(str(text))
    if match is None or int(match["port"]) > 65535:
        raise SettingError(
            setting,
            f"{quoted(text)} is not a valid address; use HOST:PORT, :PORT (every interface) or off",
        )
    return Address(match["ipv6"] or match["host"], int(match["port"]))


def read_labels(texts: Iterable[str]) -> dict[str, Any]:
    pairs = filter(None, map(str.strip, texts))
    return _mapping("labels", (_split("labels", pair) for pair in pairs))


def read_data(texts: Iterable[str], setting: str = "data") -> dict[str, Any]:
    return _mapping(setting, _data_pairs(setting, texts))


def read_lists(texts: Iterable[str], setting: str) -> dict[str, Any]:
    """Like `read_data`, but a key may be repeated."""
    lists: dict[str, list[object]] = {}
    for key, value in _data_pairs(setting, texts):
        lists.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return lists


def _data_pairs(setting: str, texts: Iterable[str]) -> Iterator[tuple[str, object]]:
    """A value may hold any separator, so a text is one KEY=VALUE, or else a JSON object."""
    for text in filter(str.strip, texts):
        if not text.lstrip().startswith("{"):
            key, value = _split(setting, text)
            yield key.strip(), value
            continue
        try:
            yield from json.loads(text, object_pairs_hook=tuple)
        except (ValueError, RecursionError) as error:
            problem = f"it starts with '{{', but is not valid JSON: {error}"
            raise SettingError(setting, problem) from None


def _split(setting: str, pair: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise SettingError(setting, f"{quoted(pair)} has no '='; use KEY=VALUE")
    return key, value


def _mapping(setting: str, pairs: Iterable[tuple[str, object]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) != value:
            raise SettingError(setting, f"{quoted(key)} has two values; use only one")
    return mapping
