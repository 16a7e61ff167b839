"""`grpc.health.v1`, with the same results as `/startupz`, `/livez` and `/readyz`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from lease_identity.runtime import timing
from lease_identity.runtime.manager import Runnable, why_not_live, why_not_ready, why_not_started
from lease_identity.runtime.settings import Address, SettingError
from lease_identity.serve.grpc_server import Context, OpenWatches, grpc_server
from lease_identity.serve.http import bind, cannot_listen

_SERVICES = {
    "startup": why_not_started,
    "liveness": why_not_live,
    "readiness": why_not_ready,
    "": why_not_ready,
}
_LONGEST_POLL = 0.5


@contextlib.asynccontextmanager
async def serve_grpc_health(address: Address, runnables: Sequence[Runnable]) -> AsyncIterator[str]:
    """Listen, and yield the URL. Raises `SettingError` if the port cannot be used."""
    async with grpc_server(["grpc.health.v1.Health"]) as server:
        health_pb2_grpc.add_HealthServicer_to_server(_Health(runnables), server)
        try:
            # grpc does not say why it fails, and succeeds if it binds any one address of a host.
            (await bind(address)).close()
            port = server.add_insecure_port(str(Address(address.host or "::", address.port)))
        except (OSError, UnicodeError, RuntimeError) as error:
            raise SettingError("grpc_listen", cannot_listen(address, error)) from None
        await server.start()
        yield f"grpc://{Address(address.host, port)}"


class _Health(health_pb2_grpc.HealthServicer):
    """Health is checked at each call, so that a result is never out of date."""

    def __init__(self, runnables: Sequence[Runnable]) -> None:
        self._runnables = runnables
        self._watches = OpenWatches()

    async def Check(self, request: HealthCheckRequest, context: Context) -> HealthCheckResponse:
        if request.service not in _SERVICES:
            await context.abort(
                grpc.StatusCode.NOT_FOUND, "unknown service; ask for startup, liveness or readiness"
            )
        return self._verdict(request.service)

    async def List(self, request: object, context: Context) -> object:
        statuses = {service: self._verdict(service) for service in _SERVICES}
        return health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]  # Newer than the stubs.

    async def Watch(self, request: HealthCheckRequest, context: Context) -> None:
        async with self._watches.admit(context):
            sent = None
            while True:  # Poll, because health can change just because time passes.
                if (verdict := self._verdict(request.service)) != sent:
                    await context.write(sent := verdict)
                await asyncio.sleep(min(_LONGEST_POLL, timing.POLL * self._runnables[0].interval))

    def _verdict(self, service: str) -> HealthCheckResponse:
        if service not in _SERVICES:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        reasons = _SERVICES[service](self._runnables)
        return HealthCheckResponse(status="NOT_SERVING" if reasons else "SERVING")
