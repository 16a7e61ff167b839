"""A kopf of our own: our settings, our login, and a restart if kopf gives up.

`lease-identity run` is this operator. `install(pods=True)` uses it too, only for the pods.
"""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from http import HTTPStatus
from typing import Any

import aiohttp
import kopf

from lease_identity.hold.rules import HolderState
from lease_identity.kube.connection import open_session
from lease_identity.kube.errors import ApiError
from lease_identity.operator.membership import Membership
from lease_identity.operator.pods import PodWatch
from lease_identity.runtime import timing
from lease_identity.runtime.logs import log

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
                    pause = timing.POD_FORBIDDEN_PAUSE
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
