"""The Lease calls in one namespace, or in all."""

import contextlib
import copy
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlencode

from lease_identity.kube.api import Api, expecting
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone, not_granted
from lease_identity.kube.resources import Batch, PageSize, read_batches
from lease_identity.lease.lease import Json, Lease, read_lease
from lease_identity.runtime.clock import monotonic

_WATCH_SECONDS = 300
_PAGE_SIZE = 500
_SHORTEST_DEADLINE = 1.0  # A page of Leases takes time, however short the interval is.

_QUOTA_RESOURCE = "count/leases.coordination.k8s.io"

# "deleting" means that a finalizer delays it, and "gone" that someone else was faster.
Result = Literal["deleted", "deleting", "gone", "changed"]


def page_deadline(interval: float) -> float:
    return max(interval, _SHORTEST_DEADLINE)


class Page(NamedTuple):
    leases: list[Lease]
    version: int  # The same on every page of a LIST.


class LeaseClient:
    """Each client has its own sockets, so that it never waits for another client."""

    def __init__(
        self, cluster: Cluster, namespace: str | None, deadline: float, sockets: int = 1
    ) -> None:
        """With no `namespace`, it lists and watches the whole cluster."""
        self.api = Api(cluster, deadline, sockets)
        self.namespace = namespace
        self.path = _leases_path(namespace)
        self._page_size = PageSize(_PAGE_SIZE)

    def in_namespace(self, namespace: str) -> "LeaseClient":
        """A client that shares our sockets."""
        other = copy.copy(self)
        other.namespace, other.path = namespace, _leases_path(namespace)
        return other

    async def get(self, name: str) -> Json | None:
        try:
            return await self._call("get", "GET", self._path_of(name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def create(self, body: Json) -> Json:
        return await self._call("create", "POST", self.path, body)

    async def update(self, body: Json, field_manager: str | None = None) -> Json:
        """PUT, not PATCH, because the uid in the body stops it from recreating a deleted Lease."""
        path = self._path_of(body["metadata"]["name"])
        query = f"?fieldManager={field_manager}" if field_manager else ""
        return await self._call("update", "PUT", path + query, body)

    async def renew_dry(self, lease: Lease, renew_time: str) -> None:
        """This passes through admission as a renewal does, and changes nothing."""
        there, patch = self.in_namespace(lease.namespace), {"spec": {"renewTime": renew_time}}
        await there._call("patch", "PATCH", f"{there._path_of(lease.name)}?dryRun=All", patch)

    async def delete(self, lease: Lease) -> bool:
        """Delete exactly this version. Return False if a finalizer delays the deletion."""
        options = {
            "preconditions": {"uid": lease.uid, "resourceVersion": str(lease.resource_version)}
        }
        there = self.in_namespace(lease.namespace)
        async with there._reply("delete", "DELETE", there._path_of(lease.name), options) as reply:
            return reply["kind"] == "Status" or not reply["metadata"].get("finalizers")

    async def pages(self, selector: str) -> AsyncIterator[Page]:
        """A consistent LIST. One with `resourceVersion=0` would answer even with etcd frozen."""
        token = ""
        while True:
            query = {"labelSelector": selector, "limit": self._page_size.limit, "continue": token}
            with self._page_size.adapting():
                async with self._reply("list", "GET", self._query(query)) as reply:
                    token = reply["metadata"].get("continue")
                    leases = [read_lease(item) for item in reply["items"] or ()]
                    page = Page(leases, int(reply["metadata"]["resourceVersion"]))
                del reply
                yield page
                if not token:
                    return

    @contextlib.asynccontextmanager
    async def watch(self, selector: str, version: int) -> AsyncIterator[AsyncIterator[Batch]]:
        """Open a watch. It gives the changes after `version`, until the stream ends."""
        query = {
            "watch": "true",
            "labelSelector": selector,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        opened_at, ran_its_time = monotonic(), False
        try:
            with self._explaining_refusals("watch"):
                async with (
                    self.api.stream(self._query(query)) as body,
                    contextlib.aclosing(read_batches(self.api, body)) as batches,
                ):
                    yield batches
            ran_its_time = monotonic() - opened_at > _WATCH_SECONDS / 2
        finally:
            if not ran_its_time:  # It failed, ended early with no error, or was given up.
                await self.api.reconnect()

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

    @contextlib.contextmanager
    def _explaining_refusals(self, verb: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            advice = lease_advice(str(error), verb, self.namespace)
            if error.status != HTTPStatus.FORBIDDEN or advice is None:
                raise
            raise ApiError(f"{advice} ({error})", error.status) from None

    @contextlib.asynccontextmanager
    async def _reply(
        self, verb: str, method: str, path: str, body: Json | None = None
    ) -> AsyncIterator[Json]:
        """The request has failed if the block cannot read the reply."""
        with self._explaining_refusals(verb):
            reply = await self.api.call(method, path, body)
        async with self.api.reconnecting_on_failure(method):
            with expecting("a Lease"):
                yield reply

    async def _call(self, verb: str, method: str, path: str, body: Json | None = None) -> Json:
        async with self._reply(verb, method, path, body) as reply:
            read_lease(reply)
        return reply

    def _path_of(self, name: str) -> str:
        return f"{self.path}/{quote(name, safe='')}"

    def _query(self, parameters: dict[str, Any]) -> str:
        return f"{self.path}?{urlencode({key: v for key, v in parameters.items() if v != ''})}"


def _leases_path(namespace: str | None) -> str:
    within = "" if namespace is None else f"/namespaces/{namespace}"
    return f"/apis/coordination.k8s.io/v1{within}/leases"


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
