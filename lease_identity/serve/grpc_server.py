"""Shared by both gRPC servers: reflection, a fast stop, and limits on connections and watches."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection

from lease_identity.runtime.limits import GRPC_SHARE, most_connections
from lease_identity.serve.listener import CrowdWarning

Context = grpc.aio.ServicerContext[Any, Any]
Connect = Callable[[], Awaitable[tuple[asyncio.StreamReader, asyncio.StreamWriter]]]

MOST_WATCHES = 64
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Otherwise two processes could share a port without an error.
    ("grpc.max_receive_message_length", 64 * 1024),
    # At its limit grpc refuses new connections, so the unused ones must go soon.
    ("grpc.server_handshake_timeout_ms", 5_000),
    ("grpc.max_connection_idle_ms", 5_000),  # A connection with an open watch is not idle.
    # For a client that has begun a call, and then froze or vanished.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),  # No limit: a watch may be quiet for days.
)
_CHECK_SECONDS = 4.0  # Less than an unused connection stays.


@contextlib.asynccontextmanager
async def grpc_server(
    service: str, most_calls: int | None = None
) -> AsyncIterator[grpc.aio.Server]:
    """A new server. The caller adds its service and its address, and starts it."""
    limit = ("grpc.max_allowed_incoming_connections", most_connections(GRPC_SHARE))
    server = grpc.aio.server(options=[*_OPTIONS, limit], maximum_concurrent_rpcs=most_calls)
    reflection.enable_server_reflection([service, reflection.SERVICE_NAME], server)
    try:
        yield server
    finally:
        await server.stop(grace=None)  # A watch never ends by itself.


@contextlib.asynccontextmanager
async def warning_when_full(url: str, connect: Connect) -> AsyncIterator[None]:
    """grpc does not report that it refuses connections, so we connect to it and see."""
    warning, most = CrowdWarning(url), most_connections(GRPC_SHARE)

    async def keep_checking() -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with contextlib.suppress(OSError):
                reader, writer = await connect()
                with contextlib.closing(writer):
                    if not await reader.read(1024):  # With room, it sends its HTTP/2 settings.
                        warning.note(f"is at its limit of {most} connections, and refuses new ones")

    task = asyncio.create_task(keep_checking())
    try:
        yield
    finally:
        task.cancel()


class OpenWatches:
    def __init__(self) -> None:
        self._count = 0

    @contextlib.asynccontextmanager
    async def admit(self, context: Context) -> AsyncIterator[None]:
        if self._count >= MOST_WATCHES:
            await context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                f"{MOST_WATCHES} watches are open, which is the limit",
            )
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1
