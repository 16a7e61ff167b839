"""The conditions of `wait` and `require`."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from lease_identity.hold.settings import HolderSettings
from lease_identity.lease import naming
from lease_identity.lease.naming import NAME_RULE
from lease_identity.lease.requirements import Requirements, is_item, split_list
from lease_identity.lease.versions import parse_version
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.settings import (
    LONGEST_DURATION,
    Check,
    Duration,
    SettingError,
    invalid,
    never_split,
    read_data,
    read_lists,
    setting,
    switch,
    text_check,
    to_seconds,
    to_timeout,
)
from lease_identity.runtime.text import quoted

_SELECTOR = re.compile(r"^[^=]*==|,[^=]*=")  # As a value, it would only make us time out.

_key = text_check(naming.is_label_key, "key", f"use {NAME_RULE}")


def _items(setting: str, mapping: object) -> list[tuple[str, object]]:
    if not isinstance(mapping, Mapping) or not mapping:
        raise invalid(setting, mapping, "use keys and their values")
    return [(_key(setting, key), value) for key, value in mapping.items()]


def _text(setting: str, key: str, value: object) -> str:
    if not isinstance(value, str):
        raise SettingError(setting, f"the value of {key} must be text, not {type(value).__name__}")
    if not value.strip():  # Usually a variable of a shell that was not set.
        raise SettingError(setting, f"the value of {key} is empty")
    return value.strip()


def _version(setting: str, key: str, value: object) -> str:
    if parse_version(text := _text(setting, key, value)) is None:
        problem = f"{quoted(value)} is not a version number; examples: 2, v2.1.3, 2.0-rc1"
        raise SettingError(setting, problem)
    return text


def _to_silence(setting: str, value: Duration) -> float:
    if not 0 < (seconds := to_seconds(setting, value)) <= LONGEST_DURATION:
        raise invalid(setting, value, "use more than 0, such as 5m")
    return seconds


def _keys(setting: str, keys: object) -> list[str]:
    return [_key(setting, key) for key in _list(setting, keys)]


def _list(setting: str, value: object) -> list[str]:
    """One text or several. Each may be a list with commas."""
    texts = [*value] if isinstance(value, list | tuple | set | frozenset) else [value]
    parts = [split_list(text) if isinstance(text, str) else [] for text in texts]
    if not parts or [] in parts:
        raise invalid(setting, value, "use text that is not empty")
    return [*dict.fromkeys(item for part in parts for item in part)]


def _one_pair_each(setting: str, texts: Sequence[str]) -> Sequence[str]:
    for text in texts:
        if not text.strip() or (_SELECTOR.search(text) and not text.lstrip().startswith("{")):
            raise invalid(setting, text, "use one KEY=VALUE in each flag, or a JSON object")
    return texts


def _only_one(setting: str, texts: Sequence[str]) -> str:
    """If the last value won, as with other flags, the gate would ignore a condition."""
    if len({*texts}) > 1:
        raise SettingError(setting, "it has more than one value; use only one")
    return texts[0]


def _pairs(
    check: Callable[[str, str, object], object], help: str, metavar: str, read: Check = read_data
) -> Any:
    """A condition with a value for each key."""
    return setting(
        lambda name, pairs: {key: check(name, key, value) for key, value in _items(name, pairs)},
        f"{help} You can repeat this flag.",
        unset=dict,
        metavar=metavar,
        repeat=never_split,
        read=lambda name, texts: read(name, _one_pair_each(name, texts)),
    )


class Conditions(ExpectedSettings):
    expected = ExpectedSettings.variant(
        "expected", shown_default="", repeat=never_split, read=_only_one
    )
    all: Mapping[str, str] = _pairs(_text, "Every member must have this value.", "KEY=VALUE")
    at_least: Mapping[str, str] = _pairs(
        _version, "Every member must have this version number, or a higher one.", "KEY=VERSION"
    )
    supports: Mapping[str, list[str]] = _pairs(
        lambda name, _, value: _list(name, value),
        "Every member's comma-separated list must include this value.",
        "KEY=VALUE",
        read_lists,
    )
    agree: list[str] = setting(
        _keys,
        "Every member must have the same value, which is printed. You can repeat this flag.",
        unset=list,
        metavar="KEY",
        repeat=str.split,
    )
    allow_empty: bool = switch(
        "Also pass if the group's workloads exist and want 0 pods, and no pod or member remains."
    )
    assume_gone_after: float | None = setting(
        _to_silence,
        "Leave out a member whose pod no longer exists, once it has been silent for this long. "
        "Its process may still run on a node that is cut off.",
        metavar="DURATION",
        shown_default="never",
    )
    leases_only: bool = switch(
        "Do not look at pods and rollouts. The gate may then open in the middle of a deploy."
    )
    pod: str | None = HolderSettings.variant(
        "pod",
        help="The pod that this command runs in. It needs no Lease.",
        shown_default="the pod that has this machine's hostname",
    )
    timeout: float = setting(
        partial(to_timeout, may_be_zero=True),
        "When to give up. 0 checks once.",
        default="5m",
        metavar="DURATION",
    )

    @property
    def counts(self) -> bool:
        """Whether the live count must fit an expected count."""
        return self.expected is not None

    @property
    def are_about_members(self) -> bool:
        return bool(self.all or self.at_least or self.supports or self.agree)

    @property
    def requirements(self) -> Requirements:
        return Requirements(self.at_least, self.supports)

    @property
    def judges_pods(self) -> bool:
        """Whether pods and rollouts can block."""
        return self.are_about_members and not (self.leases_only or self.apiservers)

    @property
    def asks_about_pods(self) -> bool:
        return self.allow_empty or self.assume_gone_after is not None

    def _check_together(self) -> None:
        super()._check_together()
        flag = "allow_empty" if self.allow_empty else "assume_gone_after"
        if self.asks_about_pods and (self.leases_only or self.apiservers):
            other = "--leases-only" if self.leases_only else "--apiservers"
            raise SettingError(flag, f"this needs the pods; remove it, or {other}")
        if self.allow_empty and self.selector is not None:
            raise SettingError(flag, "workloads belong to a group; remove it, or --selector")
        self._check_purpose()

    def _check_purpose(self) -> None:
        if not (self.counts or self.are_about_members):
            problem = "there is no condition; give expected, all, at_least, supports or agree"
            raise SettingError("expected", problem)


class RequireSettings(Conditions):
    """With no condition, `require` only reads the record, or lifts entries."""

    lift: list[str] = setting(
        _keys,
        "Remove the requirements for this key, as before a rollback. You can repeat this flag.",
        unset=list,
        metavar="KEY",
        repeat=str.split,
    )

    def _check_purpose(self) -> None:
        if self.lift and self.requirements:
            raise SettingError("lift", "lift first, and then require in a second call")
        for name in ("expected", "allow_empty", "assume_gone_after", "leases_only"):
            if getattr(self, name) and not self.requirements:
                raise SettingError(name, "there is nothing to wait for; give at-least or supports")
        for item in (item for items in self.supports.values() for item in items):
            if not is_item(item):
                raise invalid("supports", item, "use printable text")
