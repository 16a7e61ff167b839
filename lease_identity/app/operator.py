"""The kopf operator: one `on.event` handler, and the settings that keep kopf from writing."""

import asyncio
import itertools
from http import HTTPStatus
from typing import Any

import kopf
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory

from lease_identity.app.kopf_session import open_session
from lease_identity.app.kopf_watcher import Bridge
from lease_identity.core.lease import read_lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import WATCH_SECONDS
from lease_identity.loops.watcher import RECONNECT_INTERVALS

_LEASES = ("coordination.k8s.io", "v1", "leases")


async def operate(bridge: Bridge) -> None:
    """Run kopf until it is told to stop or gives up. The caller starts another."""
    leases = bridge.connect()
    registry = kopf.OperatorRegistry()
    try:
        async with open_session(bridge, leases) as session:

            @kopf.on.login(registry=registry)
            async def login(**_: Any) -> kopf.AiohttpSession:
                return kopf.AiohttpSession(server=bridge.server, aiohttp_session=session)

            # Every other kind of handler makes kopf put a finalizer or an annotation on Leases.
            @kopf.on.event(*_LEASES, registry=registry)
            async def feed_the_view(event: kopf.RawEvent, **_: Any) -> None:
                bridge.deliver(read_lease(event["object"]), event["type"] == "DELETED")

            await _run_kopf(bridge, registry)
    finally:
        await leases.api.close()


async def _run_kopf(bridge: Bridge, registry: kopf.OperatorRegistry) -> None:
    operator = asyncio.create_task(
        kopf.operator(
            registry=registry,
            settings=_settings(bridge),
            memories=_NoMemories(),
            namespaces=[bridge.scope.namespace],
            standalone=True,
            identity="lease-identity",  # type: ignore[arg-type]  # Its own makes a DNS look-up.
        )
    )
    # Given a stop flag instead, kopf waits 5 s for its own waiter on it whenever it gives up.
    asyncio.wrap_future(bridge.stop).add_done_callback(lambda _: operator.cancel())
    await asyncio.wait([operator])
    # An ERROR event or a broken reply. A version that has been compacted is routine.
    error = None if operator.cancelled() else operator.exception()
    if isinstance(error, ApiError):
        if error.status != HTTPStatus.GONE:
            bridge.failed(error)
    elif error is not None:
        bridge.failed(ApiError(f"kopf gave up ({type(error.__cause__ or error).__name__})"))


def _settings(bridge: Bridge) -> kopf.OperatorSettings:
    pause = RECONNECT_INTERVALS * bridge.scope.renew_interval
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None  # Or else it would SIGKILL the process.
    settings.posting.enabled = False
    settings.scanning.disabled = True  # Namespaces and CRDs need cluster-wide rights.
    settings.networking.request_timeout = None  # Our session has the deadlines.
    settings.networking.error_backoffs = itertools.repeat(pause)
    settings.watching.label_selectors[_LEASES] = bridge.scope.selector
    settings.watching.server_timeout = WATCH_SECONDS
    settings.queueing.idle_timeout = 0.01  # Each Lease has a task for this long after an event.
    settings.queueing.exit_timeout = 0.1
    # kopf removes its finalizer wherever it finds it, and the default is other operators' too.
    settings.persistence.finalizer = "lease-identity/never-set"
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.persistence.progress_storage = _NoProgress()
    return settings


class _NoMemories(ResourceMemories):
    """kopf keeps a record per object, without limit, and for good where it misses the deletion."""

    async def recall(self, raw_body: kopf.RawBody, **_: Any) -> ResourceMemory:
        return ResourceMemory()


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf copies each object for change handlers, and trips over a bad annotation of its own."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None


class _NoProgress(kopf.AnnotationsProgressStorage):
    def clear(self, *, essence: kopf.BodyEssence) -> kopf.BodyEssence:
        return essence
