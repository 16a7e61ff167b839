"""What a Lease takes from a token that is bound to a pod.

The signature is not checked here. The apiserver does that, and the policy of the holder role
compares the `writer` with its result.
"""

from pathlib import Path
from typing import NamedTuple

from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.login.jwt import claims_of
from lease_identity.lease.lease import Json


class _Bound(NamedTuple):
    namespace: str
    pod: Json  # Both are ownerReferences.
    account: Json


def writer_of(authorization: str, namespace: str) -> str | None:
    """`ACCOUNT:POD`. Each name has its namespace in front, if that is not `namespace`."""
    if (bound := _read(authorization)) is None:
        return None
    home = "" if bound.namespace == namespace else f"{bound.namespace}/"
    return f"{home}{bound.account['name']}:{home}{bound.pod['name']}"


def owner_references(pod_token: Path | None, settings: HolderSettings) -> tuple[Json, ...]:
    """With these, Kubernetes deletes the Leases that `run` leaves behind when it is uninstalled.

    An uninstall takes the permissions away together with the pods, so they cannot release, and no
    collector remains. Kubernetes deletes an object when *all* its owners are gone, and the holder
    has no valid token by then. The pod alone would not do: the Lease of a crashed or force-deleted
    pod must stay, and become stale.

    It is empty unless both owners are certain, because an owner that is not found counts as gone.
    """
    if pod_token is None or settings.stable_id is not None or not settings.releases:
        return ()
    try:
        bound = _read(pod_token.read_text())
    except (OSError, ValueError):
        return ()
    if bound and (bound.namespace, bound.pod["uid"]) == (settings.namespace, settings.pod_uid):
        return bound.pod, bound.account
    return ()


def _read(token: str) -> _Bound | None:
    try:
        claims = claims_of(token)["kubernetes.io"]
        pod, account = (
            {"apiVersion": "v1", "kind": kind, "name": each["name"], "uid": each["uid"]}
            for kind, each in (("Pod", claims["pod"]), ("ServiceAccount", claims["serviceaccount"]))
        )
        return _Bound(claims["namespace"], pod, account)
    except (LookupError, TypeError):
        return None
