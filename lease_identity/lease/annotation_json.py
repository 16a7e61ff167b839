"""The annotations that hold JSON. Anyone may have written them."""

import json
from collections.abc import Mapping
from typing import Any

LONGEST_JSON = 4096  # Characters. A longer annotation is ignored.


def parse_object(text: str | bytes) -> dict[str, Any] | None:
    """None if the text is not a JSON object."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def read_object(text: str | None) -> dict[str, Any]:
    """The JSON object, or an empty one if the text is anything else."""
    if not text or len(text) > LONGEST_JSON:
        return {}
    return parse_object(text) or {}


def write_object(document: Mapping[str, Any]) -> str:
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)
