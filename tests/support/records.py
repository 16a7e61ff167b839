"""Records of requirements and rosters, read and written without the product's code."""

import json

from tests.support.collection import LONG_AGO
from tests.support.leases import OURS

COMMITTED, PENDING = "lease-identity/requirements", "lease-identity/pending-requirements"


def write_record(api, at_least=None, *, group="web", pending=None, text=None) -> dict:
    """`pending` is an entry's `atLeast`, and when it expires."""
    annotations = {COMMITTED: text or json.dumps({"version": 1, "atLeast": at_least or {}})}
    if pending:
        annotations[PENDING] = json.dumps(
            {"a": {"atLeast": pending[0], "expires": int(pending[1])}}
        )
    name, labels = f"{group}.requirements", {"lease-identity/requirements-of": group}
    if api.get_lease(name):
        return api.patch_lease(name, {"metadata": {"annotations": {PENDING: None} | annotations}})
    return api.create_lease(name, group=None, labels=labels, annotations=annotations, spec={})


def plant_roster(api, group="web") -> dict:
    """It is not readable, and it would be expired if it were a member."""
    labels = {"lease-identity/owners-of": group}
    return api.create_lease(
        f"{group}.owners", group=None, labels=labels, annotations=OURS, age=LONG_AGO
    )


def record_of(api, group="web") -> tuple[dict, list] | None:
    """The committed `atLeast`, and the pending ones."""
    if (lease := api.get_lease(f"{group}.requirements")) is None:
        return None
    annotations = lease["metadata"]["annotations"]
    entries = json.loads(annotations.get(PENDING, "{}")).values()
    return json.loads(annotations[COMMITTED])["atLeast"], [each["atLeast"] for each in entries]
