"""Why a scope has no Leases, and where there are some."""

import asyncio
import contextlib
import enum
from http import HTTPStatus

from lease_identity.kube.api import Api, expecting
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.lease import naming
from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.runtime.text import some_of
from lease_identity.view.rules.scope import GroupKey, Scope

NO_APISERVER_LEASES = (
    "this cluster has no apiserver identity Leases in kube-system; they need the feature gate "
    "APIServerIdentity, which is on by default from Kubernetes 1.26"
)
_HINT_DEADLINE = 1.0


class NamespaceState(enum.Enum):
    ACTIVE = enum.auto()
    TERMINATING = enum.auto()
    MISSING = enum.auto()
    HIDDEN = enum.auto()  # This user may not look.


async def namespace_state(cluster: Cluster, namespace: str) -> NamespaceState:
    """A LIST cannot tell, because in a missing namespace it succeeds. Raises `ApiError`."""
    api = Api(cluster, _HINT_DEADLINE)
    try:
        reply = await api.call("GET", f"/api/v1/namespaces/{namespace}")
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return NamespaceState.MISSING
        if error.status == HTTPStatus.FORBIDDEN:
            return NamespaceState.HIDDEN
        raise
    finally:
        await api.close()
    with expecting("a Namespace"):
        terminating = "deletionTimestamp" in reply["metadata"]
    return NamespaceState.TERMINATING if terminating else NamespaceState.ACTIVE


async def why_empty(cluster: Cluster, scope: Scope) -> str:
    if scope.apiservers:
        return NO_APISERVER_LEASES
    everywhere = LeaseClient(cluster, None, _HINT_DEADLINE)
    try:
        reason, has_choices = await _why_empty_here(
            cluster, everywhere.in_namespace(scope.namespace), scope
        )
        if not has_choices and (groups := await _groups(everywhere, only_ours=True)):
            names = some_of([str(group) for group in groups])
            reason += f"; the cluster has these groups: {names} (see them with status -A)"
        elif has_choices and not scope.all_namespaces:
            reason += "; to see every group in the cluster, use status -A"
    finally:
        await everywhere.api.close()
    if scope.namespace in (DEFAULT_NAMESPACE, "kube-system") and scope.groups == (DEFAULT_GROUP,):
        reason += "; for the cluster's own apiservers, use --apiservers"
    return reason


async def _why_empty_here(cluster: Cluster, leases: LeaseClient, scope: Scope) -> tuple[str, bool]:
    """The reason, and whether it names groups to choose from."""
    namespace = scope.namespace
    if scope.all_namespaces and scope.only_name:
        return f"there is no group {scope.only_name} in any namespace", False
    where = "any namespace" if scope.all_namespaces else f"the namespace {namespace}"
    no_groups = (
        f"there are no groups in {where}: no Lease is from lease-identity, "
        f"and no workload has the label {naming.POD_GROUP_LABEL}"
    )
    if scope.all_namespaces:
        return no_groups, True
    try:
        if not (await anext(leases.pages(""))).items:
            return await _empty_namespace(cluster, namespace), False
    except ApiError:
        return f"no Lease in the namespace {namespace} matches {scope.selector}", False
    if scope.all_groups:
        return no_groups, False
    names = [group.name for group in await _groups(leases, only_ours=False)]
    groups = "" if scope.relabels else some_of(names)  # With a selector, --group changes nothing.
    advice = f"choose a --group ({groups}), or see" if groups else "see"
    return (
        f"the namespace {namespace} has Leases, but none labelled {scope.selector}; "
        f"{advice} them all with status --selector ''"
    ), bool(names)


async def _groups(leases: LeaseClient, *, only_ours: bool) -> list[GroupKey]:
    """As many as can be found in a moment. This user may have no permission to look."""
    found: set[GroupKey] = set()
    with contextlib.suppress(ApiError, TimeoutError):
        async with asyncio.timeout(2 * _HINT_DEADLINE):
            async for page in leases.pages(naming.GROUP_LABEL):
                found |= {
                    GroupKey(lease.namespace, lease.group)
                    for lease in page.items
                    if lease.group and (lease.annotated or not only_ours)
                }
    return sorted(found)


async def _empty_namespace(cluster: Cluster, namespace: str) -> str:
    with contextlib.suppress(ApiError):
        match await namespace_state(cluster, namespace):
            case NamespaceState.MISSING:
                return f"there is no namespace {namespace}; choose one with --namespace"
            case NamespaceState.ACTIVE | NamespaceState.TERMINATING:
                return f"the namespace {namespace} has no Leases"
    return f"the namespace {namespace} has no Leases, or does not exist"
