"""One request to the API: a deadline, the server's clock noted, and any failure an `ApiError`.

Bodies are plain JSON. The client's typed models drop the fraction of a whole-second renewTime,
which the server then refuses, and they lose a whole LIST to one Lease of the year 0000.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus

import aiohttp

from lease_identity.core.durations import format_duration, parse_duration
from lease_identity.core.lease import Json
from lease_identity.core.text import printable
from lease_identity.kube.clock import Clock, monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.connection import Connection
from lease_identity.kube.errors import ApiError

_LARGEST_REPLY = 8 * 2**20  # Well over the largest object that etcd stores.


class ReplyTooLarge(ApiError):
    pass


class Api:
    def __init__(self, cluster: Cluster, clock: Clock, deadline: float, pool_size: int = 1) -> None:
        self.clock = clock
        self._cluster = cluster
        self._deadline = deadline
        self._connection = Connection(cluster, pool_size=pool_size)

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        async with self._bounded(), await self._send(method, path, body) as response:
            return decode(await _read(response))

    async def open(self, path: str, *, whole: bool = False) -> aiohttp.ClientResponse:
        """GET a response for the caller to read. The deadline covers its body only if `whole`."""
        async with self._bounded():
            response = await self._send("GET", path, None)
            if whole:
                await response.read()
            return response

    async def drop_idle_sockets(self) -> None:
        """They may be half-open, and each would cost a deadline."""
        await self._connection.reset()

    async def close(self) -> None:
        await self._connection.close()

    async def _send(self, method: str, path: str, body: Json | None) -> aiohttp.ClientResponse:
        sent_at = monotonic()
        response = await self._connection.open(method, path, body)
        if 200 <= response.status < 300:
            # Errors are left out: they may come from a proxy, with the proxy's clock.
            self.clock.note_reply(response.headers.get("Date"), sent_at)
            return response
        async with response:
            try:
                status = decode(await _read(response))
            except ApiError:
                status = {}
        retry_after = parse_duration(response.headers.get("Retry-After", ""))
        raise refusal(response.status, status, retry_after)

    @contextlib.asynccontextmanager
    async def _bounded(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._deadline):
                yield
        except TimeoutError:
            await self.drop_idle_sockets()
            source = f" from {self._cluster.waiting_for}" if self._cluster.waiting_for else ""
            raise ApiError(f"no answer{source} within {format_duration(self._deadline)}") from None
        except (aiohttp.ClientError, OSError):
            raise ApiError("the connection broke during the reply") from None


def decode(data: bytes) -> Json:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise ApiError("the reply is not from a Kubernetes API server: it is no JSON object")
    return document


@contextlib.contextmanager
def expecting_leases() -> Iterator[None]:
    """A gateway in front of the API may answer 200 with JSON of its own."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ApiError("the reply is not from a Kubernetes API server: it is no Lease") from None


def refusal(code: int, status: Json, retry_after: float | None = None) -> ApiError:
    """The error for an HTTP code and the `Status` object that came with it."""
    message = str(code)
    with contextlib.suppress(ValueError):
        message += f" {HTTPStatus(code).phrase}"
    reason = status.get("message")
    if isinstance(reason, str) and reason not in message:
        message += f": {printable(reason, 400)}"
    return ApiError(message, code, retry_after)


async def _read(response: aiohttp.ClientResponse) -> bytes:
    chunks = []
    size = 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > _LARGEST_REPLY:
            raise ReplyTooLarge(f"the reply is over {_LARGEST_REPLY >> 20} MiB")
    return b"".join(chunks)
