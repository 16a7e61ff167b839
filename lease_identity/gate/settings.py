"""The conditions of `wait`, as validated settings. An invalid one raises `SettingError`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lease_identity.lease import naming
from lease_identity.lease.naming import NAME_RULE
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import quoted


class Conditions(NamedTuple):
    counts: bool  # Whether the live count must fit an expected count.
    all: Mapping[str, str]
    supports: Mapping[str, list[str]]
    agree: list[str]

    @property
    def are_about_members(self) -> bool:
        return bool(self.all or self.supports or self.agree)


def split_list(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


def make_conditions(
    *,
    counts: bool,
    all: Mapping[str, str] | None = None,
    supports: Mapping[str, str | Sequence[str]] | None = None,
    agree: str | Sequence[str] | None = None,
) -> Conditions:
    values = {key: _text("all", key, value) for key, value in _items("all", all)}
    lists = {key: _list("supports", value) for key, value in _items("supports", supports)}
    keys = [] if agree is None else [_key("agree", key) for key in _list("agree", agree)]
    conditions = Conditions(counts, values, lists, keys)
    if not (counts or conditions.are_about_members):
        problem = "there is no condition; give expected, all, supports or agree"
        raise SettingError("expected", problem)
    return conditions


def _items(setting: str, mapping: object) -> list[tuple[str, object]]:
    if mapping is None:
        return []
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
