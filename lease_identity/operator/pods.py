"""kopf's watch of the pods: its handler, its settings, and whether it is working."""

import asyncio
import math
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any

import aiohttp
import kopf

from lease_identity.kube.errors import ApiError, not_granted
from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration
from lease_identity.pods.notes import PodReports
from lease_identity.pods.rules.status import read_pod
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until

_PAGE_SIZE = 200
_SHORTEST_PATIENCE = 10.0  # Discovery and a page of pods take time, however short the interval is.


class PodWatch:
    """For one run of kopf. kopf does not say how its watch is doing, so we look at its requests."""

    def __init__(self, reports: PodReports, namespace: str | None) -> None:
        self._reports = reports
        self._namespace = namespace
        self._interval = reports.interval
        self._patience = max(_SHORTEST_PATIENCE, timing.POD_WATCH_STUCK * self._interval)
        self._stuck = asyncio.timeout(self._patience)
        self._next_request_at = -math.inf

    def register(self, registry: kopf.OperatorRegistry) -> None:
        @kopf.on.startup(id="pods", registry=registry)
        async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
            seconds = self._reports.watch_seconds
            settings.watching.label_selectors["", "v1", "pods"] = naming.POD_GROUP_LABEL
            settings.watching.chunk_size = _PAGE_SIZE
            settings.watching.server_timeout = seconds
            settings.watching.client_timeout = seconds + max(1.0, self._interval)
            settings.queueing.idle_timeout = 0.1  # An idle worker keeps its whole pod in memory.
            # kopf removes its finalizer wherever it finds it, and other operators use the default.
            settings.persistence.finalizer = "lease-identity/never-added"

        # Any other kind of handler, or a result, would make kopf write to the pod.
        @kopf.on.event("", "v1", "pods", registry=registry)
        async def report(event: kopf.RawEvent, **_: Any) -> None:
            pod = read_pod(event["object"])
            if event["type"] == "DELETED":
                self._reports.report_deletion(pod)
            else:
                self._reports.report_pod(pod)

    async def follow_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A middleware for kopf's session. An `ApiError` from it ends this run of kopf."""
        if not request.url.path.endswith("/pods"):
            return await send(request)
        query = request.url.query
        if "watch" in query:  # If a watch ends at once, kopf opens the next one with no pause.
            await sleep_until(self._next_request_at)
            self._next_request_at = monotonic() + min(1.0, timing.WATCH_PAUSE * self._interval)
        response = await send(request)
        if response.status == HTTPStatus.OK:
            if not self._stuck.expired():
                self._stuck.reschedule(asyncio.get_running_loop().time() + self._patience)
            if "watch" in query:
                self._reports.report_watch()
            elif "continue" not in query:
                self._reports.report_list()
        elif response.status >= 400 and response.status != HTTPStatus.UNAUTHORIZED:
            response.close()  # After a 401, kopf logs in again by itself.
            raise self._refusal(response, "watch" if "watch" in query else "list")
        return response

    async def supervise(self, operator: Awaitable[None]) -> None:
        """If an apiserver is still starting, its discovery lacks pods, and kopf watches nothing."""
        try:
            async with self._stuck:
                await operator
        except TimeoutError:
            raise ApiError(f"no answer about pods for {format_duration(self._patience)}") from None

    def _refusal(self, response: aiohttp.ClientResponse, verb: str) -> ApiError:
        if response.status != HTTPStatus.FORBIDDEN:
            return ApiError(f"the API answered with status {response.status}", response.status)
        role = "a Role there" if self._namespace else "a ClusterRole"
        return ApiError(
            f"{not_granted(verb, 'pods', self._namespace)}; "
            f"grant list and watch in {role} (403 Forbidden)",
            response.status,
        )
