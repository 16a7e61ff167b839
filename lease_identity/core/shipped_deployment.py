"""The group of the Deployment in `manifests/`. An overlay may change it, and leave the label."""

from itertools import pairwise

from lease_identity.core.lease import Json
from lease_identity.core.settings import DEFAULT_GROUP

_CONTAINER = "lease-identity"


def group_of_pods(label: str, namespace: str, containers: list[Json]) -> str | None:
    """The group in the workload's namespace that its pods join. None if it does not show that."""
    ours = next((each for each in containers if each["name"] == _CONTAINER), None)
    if label != DEFAULT_GROUP or ours is None:
        return label
    group, leases_in = _setting(ours, "group"), _setting(ours, "namespace", "-n")
    if group is None or leases_in not in (None, "", namespace):
        return None
    return group or label


def _setting(container: Json, name: str, *short_flags: str) -> str | None:
    """Empty if it is not set. None if the value comes from somewhere else, such as a ConfigMap."""
    value = None if container.get("envFrom") else ""
    for variable in container.get("env") or ():
        if variable["name"] == f"LEASE_IDENTITY_{name.upper()}":
            value = None if variable.get("valueFrom") else variable.get("value", "")
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    for flag, argument in pairwise(part for word in words for part in word.split("=", 1)):
        if flag in (f"--{name}", *short_flags):
            value = argument
    return None if value is None or "$(" in value else value.strip()
