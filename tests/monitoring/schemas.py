"""Checks an object against the Prometheus Operator's models."""

from typing import Any


def check_schema(model: Any, resource: dict) -> None:
    """The models drop a field that they do not know, so the object must come back unchanged."""
    parsed = model.model_validate(resource)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == resource
