"""What the roster and the record of requirements share: each is a Lease that nobody holds."""

import math
from collections.abc import Mapping

from lease_identity.lease.annotation_json import parse_object
from lease_identity.lease.lease import Json


def lease_to_write(
    stored: Json | None,
    namespace: str,
    name: str,
    labels: Mapping[str, str],
    annotations: Mapping[str, str | None],
) -> Json:
    """It has the stored version, so the write fails after any other write.

    What others have added stays. An annotation that is given as None is removed.
    """
    metadata: Json = dict(stored["metadata"]) if stored else {"name": name}
    metadata.pop("managedFields", None)  # If they are left out, the server updates them.
    merged = {**(metadata.get("annotations") or {}), **annotations}
    metadata |= {
        "namespace": namespace,
        "labels": {**(metadata.get("labels") or {}), **labels},
        "annotations": {key: text for key, text in merged.items() if text is not None},
    }
    lease = stored or {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    return {**lease, "metadata": metadata}


def read_annotation(text: str | None, longest: float = math.inf) -> Json:
    """Raises `ValueError`, with the end of a sentence about the annotation."""
    if text is None:
        raise ValueError("is missing")
    if len(text) > longest:
        raise ValueError(f"is over {longest:,} characters")
    if (document := parse_object(text)) is None:
        raise ValueError("is not a JSON object")
    return document


def check_format(version: object, known: int) -> None:
    """Raises `ValueError`, as `read_annotation` does."""
    if version != known:
        is_newer = isinstance(version, int) and version > known
        raise ValueError("is from a newer release" if is_newer else f"is not version {known}")
