"""The conditions of `wait`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from lease_identity.lease import naming
from lease_identity.lease.naming import NAME_RULE
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.settings import (
    SettingError,
    never_split,
    read_data,
    read_lists,
    setting,
    to_timeout,
)
from lease_identity.runtime.text import quoted

_SELECTOR = re.compile(r"^[^=]*==|,[^=]*=")  # As a value, it would only make us time out.


def split_list(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


def _items(setting: str, mapping: object) -> list[tuple[str, object]]:
    if not isinstance(mapping, Mapping) or not mapping:
        raise SettingError(setting, f"{quoted(mapping)} is not valid; use keys and their values")
    return [(_key(setting, key), value) for key, value in mapping.items()]


def _key(setting: str, key: object) -> str:
    if not (isinstance(key, str) and naming.is_label_key(key)):
        raise SettingError(setting, f"{quoted(key)} is not a valid key; use {NAME_RULE}")
    return key


def _text(setting: str, key: str, value: object) -> str:
    if not isinstance(value, str):
        raise SettingError(setting, f"the value of {key} must be text, not {type(value).__name__}")
    if not value.strip():  # Usually a variable of a shell that was not set.
        raise SettingError(setting, f"the value of {key} is empty")
    return value.strip()


def _list(setting: str, value: object) -> list[str]:
    """One text or several. Each may be a list with commas."""
    texts = [*value] if isinstance(value, list | tuple | set | frozenset) else [value]
    parts = [split_list(text) if isinstance(text, str) else [] for text in texts]
    if not parts or [] in parts:
        raise SettingError(setting, f"{quoted(value)} is not valid; use text that is not empty")
    return [*dict.fromkeys(item for part in parts for item in part)]


def _one_pair_each(setting: str, texts: Sequence[str]) -> Sequence[str]:
    for text in texts:
        if not text.strip() or (_SELECTOR.search(text) and not text.lstrip().startswith("{")):
            advice = "use one KEY=VALUE in each flag, or a JSON object"
            raise SettingError(setting, f"{quoted(text)} is not valid; {advice}")
    return texts


def _only_one(setting: str, texts: Sequence[str]) -> str:
    """If the last value won, as with other flags, the gate would ignore a condition."""
    if len({*texts}) > 1:
        raise SettingError(setting, "it has more than one value; use only one")
    return texts[0]


class Conditions(ExpectedSettings):
    expected = ExpectedSettings.variant(
        "expected", shown_default="", repeat=never_split, read=_only_one
    )
    all: Mapping[str, str] = setting(
        lambda name, pairs: {key: _text(name, key, value) for key, value in _items(name, pairs)},
        "Every member must have this value. You can repeat this flag.",
        unset=dict,
        metavar="KEY=VALUE",
        repeat=never_split,
        read=lambda name, texts: read_data(name, _one_pair_each(name, texts)),
    )
    supports: Mapping[str, list[str]] = setting(
        lambda name, pairs: {key: _list(name, value) for key, value in _items(name, pairs)},
        "Every member's comma-separated list must include this value. You can repeat this flag.",
        unset=dict,
        metavar="KEY=VALUE",
        repeat=never_split,
        read=lambda name, texts: read_lists(name, _one_pair_each(name, texts)),
    )
    agree: list[str] = setting(
        lambda name, keys: [_key(name, key) for key in _list(name, keys)],
        "Every member must have the same value, which is printed. You can repeat this flag.",
        unset=list,
        metavar="KEY",
        repeat=str.split,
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
        return bool(self.all or self.supports or self.agree)

    def _check_together(self) -> None:
        super()._check_together()
        if not (self.counts or self.are_about_members):
            problem = "there is no condition; give expected, all, supports or agree"
            raise SettingError("expected", problem)
