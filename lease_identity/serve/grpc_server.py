"""Shared by both gRPC servers: reflection, a fast stop, and limits on connections and watches."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection

from lease_identity.runtime.limits import GRPC_SHARE, most_connections

Context = grpc.aio.ServicerContext[Any, Any]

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


@contextlib.asynccontextmanager
async def grpc_server(
    services: list[str], most_calls: int | None = None
) -> AsyncIterator[grpc.aio.Server]:
    """A new server. The caller adds its services and its address, and starts it."""
    limit = ("grpc.max_allowed_incoming_connections", most_connections(GRPC_SHARE))
    server = grpc.aio.server(options=[*_OPTIONS, limit], maximum_concurrent_rpcs=most_calls)
    reflection.enable_server_reflection([*services, reflection.SERVICE_NAME], server)
    try:
        yield server
    finally:
        await server.stop(grace=None)  # A watch never ends by itself.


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
