"""The Lease calls in one namespace, or in all."""

import copy
from http import HTTPStatus
from typing import Literal
from urllib.parse import quote

from lease_identity.kube.api import Api
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone, not_granted
from lease_identity.kube.resources import Resource, ResourceClient
from lease_identity.lease.lease import Json, Lease, read_lease
from lease_identity.lease.naming import HOLDER_MANAGER

_QUOTA_RESOURCE = "count/leases.coordination.k8s.io"

# "deleting" means that a finalizer delays it, and "gone" that someone else was faster.
Result = Literal["deleted", "deleting", "gone", "changed"]


class LeaseClient(ResourceClient[Lease]):
    """Each client has its own sockets, so that it never waits for another client."""

    def __init__(
        self, cluster: Cluster, namespace: str | None, deadline: float, sockets: int = 1
    ) -> None:
        leases = Resource("Lease", "coordination.k8s.io/v1", read_lease, 500, lease_advice)
        super().__init__(Api(cluster, deadline, sockets), leases, namespace)

    def in_namespace(self, namespace: str) -> "LeaseClient":
        """A client that shares our sockets."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    async def get(self, name: str) -> Json | None:
        try:
            return await self._call("get", "GET", self._path_of(name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def create(self, body: Json) -> Json:
        return await self._call(
            "create", "POST", f"{self.path}?fieldManager={HOLDER_MANAGER}", body
        )

    async def update(self, body: Json, field_manager: str = HOLDER_MANAGER) -> Json:
        """PUT, not PATCH, because the uid in the body stops it from recreating a deleted Lease."""
        path = self._path_of(body["metadata"]["name"])
        return await self._call("update", "PUT", f"{path}?fieldManager={field_manager}", body)

    async def patch_on_trial(self, lease: Lease, renew_time: str) -> None:
        """A dry run. It passes through admission as a renewal does, and changes nothing."""
        there, patch = self.in_namespace(lease.namespace), {"spec": {"renewTime": renew_time}}
        await there._call("patch", "PATCH", f"{there._path_of(lease.name)}?dryRun=All", patch)

    async def update_on_trial(self, lease: Lease, renew_time: str) -> None:
        """The same with the verbs of a holder, in two requests."""
        there = self.in_namespace(lease.namespace)
        body = await there._call("get", "GET", path := there._path_of(lease.name))
        body["spec"] = {**(body.get("spec") or {}), "renewTime": renew_time}
        await there._call("update", "PUT", f"{path}?dryRun=All", body)

    async def delete(self, lease: Lease) -> bool:
        """Delete exactly this version. Return False if a finalizer delays the deletion."""
        options = {
            "preconditions": {"uid": lease.uid, "resourceVersion": str(lease.resource_version)}
        }
        there = self.in_namespace(lease.namespace)
        async with there._reply("delete", "DELETE", there._path_of(lease.name), options) as reply:
            return reply["kind"] == "Status" or not reply["metadata"].get("finalizers")

    async def create_namespace(self) -> None:
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}
        try:
            await self.api.call("POST", "/api/v1/namespaces", body)
        except ApiError as error:
            if error.status == HTTPStatus.FORBIDDEN:
                raise ApiError(
                    f"the namespace {self.namespace} is missing, and this user may not create it; "
                    f"run `kubectl create namespace {self.namespace}`",
                    error.status,
                ) from None
            if error.status != HTTPStatus.CONFLICT:
                raise

    async def _call(self, verb: str, method: str, path: str, body: Json | None = None) -> Json:
        async with self._reply(verb, method, path, body) as reply:
            read_lease(reply)
        return reply

    def _path_of(self, name: str) -> str:
        return f"{self.path}/{quote(name, safe='')}"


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


async def delete_if_unchanged(leases: LeaseClient, lease: Lease) -> Result:
    try:
        return "deleted" if await leases.delete(lease) else "deleting"
    except ApiError as error:
        if not is_changed_or_gone(error):
            raise
        return "gone" if error.status == HTTPStatus.NOT_FOUND else "changed"
