"""Flags that take KEY=VALUE, and their variables, as mappings."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from lease_identity.core.errors import SettingError
from lease_identity.core.text import quoted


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
