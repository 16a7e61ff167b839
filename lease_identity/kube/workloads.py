"""Listing and watching the Deployments, StatefulSets and DaemonSets that have our label."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple

from kubernetes.aio.client.api.apps_v1_api import AppsV1Api
from kubernetes.aio.client.models.v1_daemon_set import V1DaemonSet
from kubernetes.aio.client.models.v1_deployment import V1Deployment
from kubernetes.aio.client.models.v1_stateful_set import V1StatefulSet

from lease_identity.kube.api import decode, expecting, read_body
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, not_granted
from lease_identity.kube.resources import PageSize
from lease_identity.lease import naming
from lease_identity.lease.lease import Json
from lease_identity.pods.rules.workloads import KINDS, Workload, group_of_pods
from lease_identity.report.event_client import TypedApi

_PAGE_SIZE = 100
_MODELS: dict[str, Any] = {
    "Deployment": V1Deployment,
    "StatefulSet": V1StatefulSet,
    "DaemonSet": V1DaemonSet,
}


class WorkloadEvent(NamedTuple):
    version: str
    workload: Workload | None  # None for a bookmark.
    deleted: bool


class WorkloadClient:
    def __init__(self, cluster: Cluster, namespace: str | None, deadline: float) -> None:
        self.api = TypedApi(cluster, deadline, len(KINDS))
        self._namespace = namespace
        apps = AppsV1Api(self.api.client)
        calls: list[Any] = [
            apps.list_deployment_for_all_namespaces_without_preload_content,
            apps.list_stateful_set_for_all_namespaces_without_preload_content,
            apps.list_daemon_set_for_all_namespaces_without_preload_content,
        ]
        if namespace is not None:
            calls = [
                partial(apps.list_namespaced_deployment_without_preload_content, namespace),
                partial(apps.list_namespaced_stateful_set_without_preload_content, namespace),
                partial(apps.list_namespaced_daemon_set_without_preload_content, namespace),
            ]
        self._calls = {
            kind: partial(call, label_selector=naming.POD_GROUP_LABEL)
            for kind, call in zip(KINDS, calls, strict=True)
        }

    async def list(self, kind: str) -> tuple[list[Workload], str]:
        """All of this kind, and the version to watch from."""
        workloads, token, page_size = [], None, PageSize(_PAGE_SIZE)
        while True:
            call = partial(self._calls[kind], limit=page_size.limit, _continue=token)
            with page_size.adapting(), self._explaining_refusals("list", kind):
                async with self.api.reply_to(call) as response:
                    page = decode(await read_body(response))
                    with expecting(f"a list of {kind}s"):
                        workloads += [_read_workload(kind, item) for item in page["items"] or ()]
                        if not (token := page["metadata"].get("continue")):
                            return workloads, str(page["metadata"]["resourceVersion"])

    @contextlib.asynccontextmanager
    async def watch(
        self, kind: str, version: str, seconds: int
    ) -> AsyncIterator[AsyncIterator[WorkloadEvent]]:
        """The changes after `version`. The server ends the watch after this many seconds."""
        call = partial(
            self._calls[kind],
            watch=True,
            resource_version=version,
            allow_watch_bookmarks=True,
            timeout_seconds=seconds,
        )
        with self._explaining_refusals("watch", kind):
            async with self.api.reply_to(call, extra_seconds=seconds) as response:
                with expecting(f"a watch of {kind}s"):
                    yield (self._read_event(kind, line) async for line in response.content)

    def _read_event(self, kind: str, line: bytes) -> WorkloadEvent:
        change, body = self.api.read_event(line)
        workload = None if change == "BOOKMARK" else _read_workload(kind, body)
        return WorkloadEvent(
            str(body["metadata"]["resourceVersion"]), workload, change == "DELETED"
        )

    @contextlib.contextmanager
    def _explaining_refusals(self, verb: str, kind: str) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            raise ApiError(
                f"{not_granted(verb, kind.lower() + 's', self._namespace)}; "
                "grant list and watch on deployments, statefulsets and daemonsets (403 Forbidden)",
                error.status,
            ) from None


def _read_workload(kind: str, body: Json) -> Workload:
    """One at a time, because the models refuse some objects that the server accepts.

    A pod template with a time in the year 0000 would otherwise take the count from every group.
    """
    metadata = body["metadata"]
    label = (metadata.get("labels") or {}).get(naming.POD_GROUP_LABEL, "")
    containers = body["spec"]["template"]["spec"]["containers"]
    group = group_of_pods(label, metadata["namespace"], containers)
    try:
        desired = _desired_pods(_MODELS[kind].from_dict(body))
    except ValueError:
        desired = None
    return Workload(kind, metadata["namespace"], metadata["name"], group, desired)


def _desired_pods(workload: Any) -> int | None:
    if workload.metadata.deletion_timestamp is not None:
        return 0
    if not isinstance(workload, V1DaemonSet):
        return int(workload.spec.replicas)
    # The status says 0 until the controller has looked at the nodes.
    status, generation = workload.status, workload.metadata and workload.metadata.generation
    is_current = status is not None and status.observed_generation == generation
    return status.desired_number_scheduled if status and is_current else None
