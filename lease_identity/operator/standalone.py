"""The operator of `lease-identity run`: our handlers, our login, and a restart if kopf gives up."""

import asyncio
import contextlib
from concurrent.futures import Future
from typing import Any

import aiohttp
import kopf

from lease_identity.core import timing
from lease_identity.core.renewals import HolderState
from lease_identity.kube.errors import ApiError
from lease_identity.kube.session import open_session
from lease_identity.manager.runnable import log
from lease_identity.operator.handlers import register
from lease_identity.operator.membership import Membership


async def operate(membership: Membership, stopping: Future[None]) -> None:
    """Run kopf until `stopping` is set. The manager keeps running while kopf restarts."""
    asyncio.get_running_loop().set_exception_handler(_log_lost_task)
    restarts = asyncio.create_task(_keep_running(membership, stopping))
    # With kopf's own stop flag, kopf would wait 5 s and leak a thread each time that it gives up.
    asyncio.wrap_future(stopping).add_done_callback(lambda _: restarts.cancel())
    with contextlib.suppress(asyncio.CancelledError):
        await restarts


async def _keep_running(membership: Membership, stopping: Future[None]) -> None:
    warned = False
    while not stopping.done():
        try:
            await _run_kopf(membership, stopping)
        except Exception as error:
            # If renewals fail as well, their warning has already named the cause.
            warn = not warned and membership.identity.state is HolderState.HOLDING
            warned |= warn
            (log.warning if warn else log.debug)(
                "kopf has stopped (%s); starting it again. This does not affect the Lease",
                error if isinstance(error, ApiError) else type(error).__name__,
                extra={"event": "kopf_restarted"},
            )
        await asyncio.sleep(timing.LONGEST_RETRY * membership.settings.renew_interval)


async def _run_kopf(membership: Membership, stopping: Future[None]) -> None:
    cluster, registry = membership.cluster, kopf.OperatorRegistry()
    pause = timing.LONGEST_RETRY * membership.settings.renew_interval
    session: aiohttp.ClientSession | None = None
    register(membership, registry, stopping.done)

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
        session = open_session(cluster, credentials, sockets=4)
        return kopf.AiohttpSession(server=cluster.server, aiohttp_session=session)

    try:
        await kopf.operator(
            registry=registry,
            namespaces=[membership.settings.namespace],
            standalone=True,
            identity="lease-identity",  # type: ignore[arg-type]  # The default needs a DNS look-up.
        )
    finally:
        if session is not None:
            await session.close()


def _log_lost_task(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """When one discovery request fails, kopf gives up and never looks at the others."""
    log.debug("kopf: %s (%s)", context["message"], type(context.get("exception")).__name__)
