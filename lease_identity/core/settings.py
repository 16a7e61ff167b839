"""Validated settings. Creating one with an invalid value raises `SettingError`."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from lease_identity.core import naming, timing
from lease_identity.core.durations import format_duration, parse_duration
from lease_identity.core.errors import SettingError
from lease_identity.core.profile import NO_PROFILE, Profile
from lease_identity.core.text import quoted

DEFAULT_NAMESPACE = "kube-apiserver-lease"
DEFAULT_GROUP = "kube-apiserver"
DEFAULT_RENEW_INTERVAL = 10.0
DEFAULT_LEASE_DURATION = 3600.0
DEFAULT_GC_CONCURRENCY = 16
MOST_GC_CONCURRENCY = 256

Duration = str | float | timedelta

NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at both ends"

_SHORTEST_INTERVAL = 0.01
_LONGEST_DURATION = 2**31 - 1  # leaseDurationSeconds is an int32.
_LONGEST_STABLE_ID = 2**16 - 1  # The hash stores the length in two bytes.
# Kubernetes itself acts on the Leases in these namespaces.
SYSTEM_NAMESPACES = ("kube-system", "kube-node-lease")
_RESERVED_LABELS = {
    naming.GROUP_LABEL: "set the group instead",
    naming.HOSTNAME_LABEL: "set the hostname instead",
    naming.APISERVER_LABEL: "Kubernetes would treat the Lease as a real apiserver's Lease",
}


class GcMode(enum.StrEnum):
    ON = "on"
    OFF = "off"
    DRY_RUN = "dry-run"


@dataclass(frozen=True, kw_only=True)
class HolderSettings:
    """What a holder writes, and how often."""

    hostname: str
    namespace: str = DEFAULT_NAMESPACE
    group: str = DEFAULT_GROUP
    renew_interval: float = DEFAULT_RENEW_INTERVAL
    lease_duration: float = DEFAULT_LEASE_DURATION
    labels: Mapping[str, str] = field(default_factory=dict)
    stable_id: str | None = None
    release: bool | None = None
    profile: Profile = NO_PROFILE  # At the start. A program may change it later.
    stats: bool = False

    def __post_init__(self) -> None:
        check_namespace(self.namespace)
        if self.namespace in SYSTEM_NAMESPACES:
            raise SettingError(
                "namespace",
                f"cannot hold a Lease in {self.namespace}, because Kubernetes acts on the Leases "
                f"there; use another namespace, such as {DEFAULT_NAMESPACE}",
            )
        check_group("group", self.group)
        check_interval(self.renew_interval)
        _check_lease_duration(self.lease_duration, self.renew_interval)
        _check_text("hostname", self.hostname)
        _check_labels(self.labels)
        object.__setattr__(self, "labels", dict(self.labels))  # The caller may change them later.
        if self.release is not None:
            check_switch("release", self.release)
        check_switch("stats", self.stats)
        if self.stable_id is not None:
            _check_text("stable_id", self.stable_id)
            if len(naming.to_bytes(self.stable_id)) > _LONGEST_STABLE_ID:
                raise SettingError(
                    "stable_id", f"it is too long; use at most {_LONGEST_STABLE_ID:,} bytes"
                )

    @property
    def releases(self) -> bool:
        return self.stable_id is None if self.release is None else self.release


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
    if not (0 < seconds <= _LONGEST_DURATION or (may_be_zero and seconds == 0)):
        least = "0 or more" if may_be_zero else "more than 0"
        raise SettingError(
            setting,
            f"{quoted(value)} is not a valid timeout; use {least} and at most {_LONGEST_DURATION}s",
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


def _check_lease_duration(duration: float, interval: float) -> None:
    if not 1 <= duration <= _LONGEST_DURATION or duration != int(duration):
        raise SettingError(
            "lease_duration",
            f"{duration:g}s is not a valid lease duration; "
            f"use whole seconds, from 1 to {_LONGEST_DURATION}",
        )
    if duration < timing.LIVE * interval:
        raise SettingError(
            "lease_duration",
            f"{format_duration(duration)} is less than {timing.LIVE} renew intervals of "
            f"{format_duration(interval)}; raise it to at least "
            f"{format_duration(-(-timing.LIVE * interval // 1))}, or shorten the interval",
        )


def _check_text(setting: str, text: str) -> None:
    if not (isinstance(text, str) and text):
        raise SettingError(
            setting,
            f"{quoted(text)} is not valid; use text that is not empty, or remove this setting",
        )


def _check_labels(labels: Mapping[str, str]) -> None:
    if not isinstance(labels, Mapping):
        raise SettingError("labels", f"{quoted(labels)} is not a mapping of keys to values")
    for key, value in labels.items():
        if not (isinstance(key, str) and naming.is_label_key(key)):
            raise SettingError(
                "labels",
                f"{quoted(key)} is not a valid label key; "
                f"after an optional DNS prefix and '/', use {NAME_RULE}",
            )
        if key in _RESERVED_LABELS:
            raise SettingError("labels", f"{key} is reserved; {_RESERVED_LABELS[key]}")
        if not (isinstance(value, str) and naming.is_label_value(value)):
            raise SettingError(
                "labels", f"{quoted(value)} is not a valid value for {key}; use {NAME_RULE}"
            )
