"""What a refusal of the API means, and how to fix it."""

from http import HTTPStatus

from lease_identity.kube.errors import ApiError

_QUOTA_RESOURCE = "count/leases.coordination.k8s.io"


def is_changed_or_gone(error: ApiError) -> bool:
    """Whether a write failed only because the version that it named is no longer there."""
    return error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


def place(namespace: str | None) -> str:
    return "in all namespaces" if namespace is None else f"in the namespace {namespace}"


def not_granted(verb: str, resource: str, namespace: str | None) -> str:
    return f"the verb '{verb}' on {resource} is not granted {place(namespace)}"


def lease_advice(refusal: str, verb: str, namespace: str | None) -> str | None:
    """How to fix a 403 from RBAC or a quota. Others, such as a webhook's, are already clear."""
    if namespace is None and " cannot " in refusal:
        return f"{not_granted(verb, 'leases', namespace)}; -A needs a ClusterRole"
    if "is forbidden: exceeded quota: " in refusal:
        return (
            f"a ResourceQuota allows no more Leases in the namespace {namespace}; "
            f"raise its {_QUOTA_RESOURCE}, or delete the Leases of members that are gone"
        )
    if "is forbidden: status unknown for quota: " in refusal:
        return (
            f"a ResourceQuota has not counted the Leases in the namespace {namespace} yet; "
            "if this lasts, check that kube-controller-manager is running"
        )
    if "is forbidden: insufficient quota to consume: " in refusal:
        return (
            "this cluster allows Leases only under a ResourceQuota; "
            f"create one for {_QUOTA_RESOURCE} in the namespace {namespace}"
        )
    if " cannot " in refusal:
        return (
            f"{not_granted(verb, 'leases', namespace)}; "
            "make sure that the namespace exists and that a Role there grants it"
        )
    return None
