"""Lets Kubernetes delete the Leases that `run` leaves behind when it is uninstalled.

An uninstall takes the permissions away together with the pods, so they cannot release, and no
collector remains. Kubernetes deletes an object when *all* its owners are gone. With the pod and its
ServiceAccount as owners, the holder has no valid token by then. The pod alone
would not do: the Lease of a crashed or force-deleted pod must stay, and become stale.
"""

import base64
import json
from pathlib import Path

from lease_identity.hold.settings import HolderSettings
from lease_identity.lease.lease import Json

_KINDS = {"pod": "Pod", "serviceaccount": "ServiceAccount"}


def owner_references(pod_token: Path | None, settings: HolderSettings) -> tuple[Json, ...]:
    """Empty unless both owners are certain, because an owner that is not found counts as gone."""
    if pod_token is None or settings.stable_id is not None or not settings.releases:
        return ()
    try:
        payload = pod_token.read_text().split(".")[1]
        bound = json.loads(base64.urlsafe_b64decode(payload + "=="))["kubernetes.io"]
        if bound["namespace"] != settings.namespace or bound["pod"]["uid"] != settings.pod_uid:
            return ()
        return tuple(
            {"apiVersion": "v1", "kind": kind, "name": bound[key]["name"], "uid": bound[key]["uid"]}
            for key, kind in _KINDS.items()
        )
    except (OSError, ValueError, LookupError, TypeError):
        return ()
