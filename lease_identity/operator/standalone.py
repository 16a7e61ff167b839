"""A kopf of our own: our settings, our login, and a restart if kopf gives up.

`lease-identity run` is this operator. `install(pods=True)` uses it too, only for the pods.
"""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any

import aiohttp
import kopf

from lease_identity.hold.rules import HolderState
from lease_identity.kube.api import decode, expecting
from lease_identity.kube.connection import open_session
from lease_identity.kube.errors import ApiError
from lease_identity.lease import naming
from lease_identity.lease.durations import format_duration
from lease_identity.operator.membership import Membership
from lease_identity.pods.reader import PodReports, pod_advice
from lease_identity.pods.rules.status import read_pod
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.logs import log

_PAGE_SIZE = 200
_LIST_POLL_SECONDS, _LONGEST_REST_SECONDS = 0.05, 1.0
_SHORTEST_PATIENCE = 10.0  # Discovery and a page of pods take time, however short the interval is.


class PodWatch:
    """For one run of kopf. kopf does not say how its watch is doing, so we look at its requests."""

    def __init__(self, reports: PodReports, namespace: str | None) -> None:
        self._reports = reports
        self._namespace = namespace
        self._interval = reports.interval
        self._patience = max(_SHORTEST_PATIENCE, timing.POD_WATCH_STUCK * self._interval)
        self._stuck = asyncio.timeout(self._patience)
        self._next_request_at = self._page_at = -math.inf
        self._listed: set[str] = set()
        self._unreported: set[str] = set()  # Listed, but not yet passed to our handler.
        self._all_reported = asyncio.Event()
        self._watch: aiohttp.ClientResponse | None = None

    def register(self, registry: kopf.OperatorRegistry) -> None:
        @kopf.on.startup(id="pods", registry=registry)
        async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
            seconds = self._reports.watch_seconds
            settings.watching.label_selectors["", "v1", "pods"] = naming.POD_GROUP_LABEL
            settings.watching.chunk_size = _PAGE_SIZE
            settings.watching.server_timeout = seconds
            settings.watching.client_timeout = patience = seconds + max(1.0, self._interval)
            settings.watching.inactivity_timeout = patience
            settings.queueing.idle_timeout = 0.1  # An idle worker keeps its whole pod in memory.
            # kopf removes its finalizer wherever it finds it, and other operators use the default.
            settings.persistence.finalizer = "lease-identity/never-added"

        # Any other kind of handler, or a result, would make kopf write to the pod.
        @kopf.on.event("", "v1", "pods", registry=registry)
        async def report(event: kopf.RawEvent, **_: Any) -> None:
            pod = read_pod(event["object"], monotonic())
            if event["type"] == "DELETED":
                self._reports.report_deletion(pod)
            else:
                self._reports.report_pod(pod)
            if event["type"] is None:
                self._unreported.discard(pod.uid)
                if not self._unreported:
                    self._all_reported.set()

    async def follow_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """A middleware for kopf's session. An `ApiError` from it ends this run of kopf."""
        if not request.url.path.endswith("/pods"):
            return await send(request)
        is_watch = "watch" in request.url.query
        if self._watch is not None:
            self._watch = None
            self._reports.report_no_watch()
            self._be_patient(self._patience)
        while self._unreported:  # This also keeps kopf from reading pages faster than it works.
            self._all_reported.clear()
            await self._all_reported.wait()
        if is_watch:  # If a watch ends at once, kopf opens the next one with no pause.
            await sleep_until(self._next_request_at)
            self._next_request_at = monotonic() + min(1.0, timing.WATCH_PAUSE * self._interval)
        else:
            await self._let_the_leases_go_first()
        response = await send(request)
        if response.status == HTTPStatus.OK and is_watch:
            self._watch = response
            self._reports.report_watch()
            self._be_patient(self._reports.watch_seconds + self._patience)
        elif response.status == HTTPStatus.OK:
            self._note_page(await response.read(), is_first="continue" not in request.url.query)
            self._be_patient(self._patience)
        elif response.status >= 400 and response.status != HTTPStatus.UNAUTHORIZED:
            response.close()  # After a 401, kopf logs in again by itself.
            raise self._refusal(response, "watch" if is_watch else "list")
        return response

    async def supervise(self, operator: Awaitable[None]) -> None:
        """If an apiserver is still starting, its discovery lacks pods, and kopf watches nothing."""
        renewing = asyncio.create_task(self._end_watches_after_outages())
        try:
            async with self._stuck:
                await operator
        except TimeoutError:
            raise ApiError(f"no answer about pods for {format_duration(self._patience)}") from None
        finally:
            renewing.cancel()

    async def _end_watches_after_outages(self) -> None:
        """The watch may then be half-open. kopf opens the next one from the same version."""
        progress = self._reports.progress
        while True:
            gap_end = progress.gap_end
            await asyncio.sleep(timing.POLL * self._interval)
            if progress.gap_end != gap_end and self._watch is not None:
                self._watch.close()

    async def _let_the_leases_go_first(self) -> None:
        """kopf needs milliseconds for each pod, and meanwhile the manager's thread hardly runs."""
        if self._listed:
            await asyncio.sleep(min(_LONGEST_REST_SECONDS, (monotonic() - self._page_at) / 2))
        progress = self._reports.progress  # A LIST of Leases that ends too late is of no use.
        while progress.list_sent_at > progress.listed_at and progress.list_error is None:
            self._be_patient(self._patience)
            await asyncio.sleep(_LIST_POLL_SECONDS)

    def _note_page(self, body: bytes, *, is_first: bool) -> None:
        """kopf does not report the pods that were deleted while its watch was down."""
        self._page_at = monotonic()
        with expecting("a list of pods"):
            page = decode(body)
            self._unreported = {each["metadata"]["uid"] for each in page["items"] or ()}
            is_last = not page["metadata"].get("continue")
        if is_first:
            self._listed = set()
        self._listed |= self._unreported
        if is_last:
            self._reports.report_list(self._listed)
            self._listed = set()

    def _be_patient(self, seconds: float) -> None:
        if not self._stuck.expired():
            self._stuck.reschedule(asyncio.get_running_loop().time() + seconds)

    def _refusal(self, response: aiohttp.ClientResponse, verb: str) -> ApiError:
        if response.status != HTTPStatus.FORBIDDEN:
            return ApiError(f"the API answered with status {response.status}", response.status)
        return ApiError(f"{pod_advice('', verb, self._namespace)} (403 Forbidden)", response.status)


# Each run of kopf needs a new registry.
NewRegistry = Callable[[], kopf.OperatorRegistry]


async def operate(
    membership: Membership, new_registry: NewRegistry, stopping: Future[None]
) -> None:
    """Run kopf until `stopping` is set. The manager keeps running while kopf restarts."""
    asyncio.get_running_loop().set_exception_handler(_log_lost_task)
    restarts = asyncio.create_task(_keep_running(membership, new_registry, stopping))
    # With kopf's own stop flag, kopf would wait 5 s and leak a thread each time that it gives up.
    asyncio.wrap_future(stopping).add_done_callback(lambda _: restarts.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        await restarts


async def _keep_running(
    membership: Membership, new_registry: NewRegistry, stopping: Future[None]
) -> None:
    warned, pods, failures = False, membership.instance.pods, 0
    while not stopping.done():
        pause: float = timing.LONGEST_RETRY
        try:
            await _run_kopf(membership, new_registry(), failures)
        except Exception as error:
            cause, failures = _cause_of(error), failures + 1
            if pods is not None:
                pods.report_failure(cause)
                if cause.status == HTTPStatus.FORBIDDEN:
                    pause = timing.FORBIDDEN_PAUSE
            # If renewals fail as well, or pods are watched, another warning names the cause.
            warn = not (warned or pods) and membership.identity.state is HolderState.HOLDING
            warned |= warn
            (log.warning if warn else log.debug)(
                "kopf has stopped (%s); starting it again. This does not affect the Lease",
                cause,
                extra={"event": "kopf_restarted"},
            )
        await asyncio.sleep(pause * membership.settings.renew_interval)


async def _run_kopf(membership: Membership, registry: kopf.OperatorRegistry, failures: int) -> None:
    cluster, namespace = membership.instance.cluster, membership.settings.scope.read_namespace
    pause = timing.LONGEST_RETRY * membership.settings.renew_interval
    session: aiohttp.ClientSession | None = None
    pods = PodWatch(reports, namespace) if (reports := membership.instance.pods) else None

    @kopf.on.startup(registry=registry)
    async def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
        settings.process.ultimate_exiting_timeout = None  # Otherwise giving up ends in SIGKILL.
        settings.posting.enabled = False
        settings.scanning.disabled = True  # Namespaces and CRDs need cluster-wide permissions.
        settings.networking.error_backoffs = ()  # It would obey a Retry-After of any length.

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        nonlocal session
        if session is not None:  # After a 401, kopf logs in again without a pause.
            await session.close()
            await asyncio.sleep(pause)
        try:
            credentials = await cluster.login.current()
        except ApiError as error:
            raise kopf.TemporaryError(str(error), delay=pause) from None
        middlewares = [pods.follow_request] if pods else []
        session = open_session(cluster, credentials, 4, failures, middlewares)
        return kopf.AiohttpSession(server=cluster.server, aiohttp_session=session)

    operator = kopf.operator(
        registry=registry,
        namespaces=[namespace] if namespace else [],
        clusterwide=namespace is None,
        standalone=True,
        identity="lease-identity",  # type: ignore[arg-type]  # The default needs a DNS look-up.
    )
    try:
        if pods is None:
            await operator
        else:
            pods.register(registry)
            await pods.supervise(operator)
    finally:
        if session is not None:
            await session.close()


def _cause_of(error: Exception) -> ApiError:
    """The text of kopf's errors may quote a reply."""
    return error if isinstance(error, ApiError) else ApiError(type(error).__name__)


def _log_lost_task(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """When one discovery request fails, kopf gives up and never looks at the others."""
    log.debug("kopf: %s (%s)", context["message"], type(context.get("exception")).__name__)
