"""One request to the API. It has a deadline, notes the server's time, and fails with `ApiError`.

Objects are plain JSON. The typed models of the `kubernetes` package drop the fraction of a
renewTime that is a whole second, and the server refuses that. They also fail on a whole LIST if one
object in it has a time in the year 0000.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus

import aiohttp

from lease_identity.kube.cluster import Cluster
from lease_identity.kube.connection import Connection
from lease_identity.kube.errors import ApiError
from lease_identity.lease.annotation_json import parse_object
from lease_identity.lease.durations import format_duration, parse_duration
from lease_identity.lease.lease import Json
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.text import hiding_causes, printable

_LARGEST_REPLY = 8 * 2**20  # Well over the largest object that etcd stores.
_NOT_THE_API = "the reply is not from a Kubernetes API server"
_ABOUT_AN_OBJECT = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


class ReplyTooLarge(ApiError):
    pass


class _OrdinaryAnswer(ApiError):
    """A working server says that an object is missing, already exists, or has changed."""


class Api(Connection):
    """After a failure, the next request uses a new connection, which may reach another server."""

    def __init__(self, cluster: Cluster, deadline: float, pool_size: int = 1) -> None:
        super().__init__(cluster, pool_size=pool_size)
        self.deadline = deadline

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        async with self.reconnecting_on_failure(method), self._bounded():
            sent_at = monotonic()
            async with self.request(method, path, body) as response:
                await self._check(response, sent_at)
                return decode(await read_body(response))

    @contextlib.asynccontextmanager
    async def stream(self, path: str) -> AsyncIterator[aiohttp.StreamReader]:
        """GET a body for the caller to read. The deadline covers only the headers."""
        async with contextlib.AsyncExitStack() as stack:
            async with self.reconnecting_on_failure("GET"), self._bounded():
                sent_at = monotonic()
                response = await stack.enter_async_context(self.request("GET", path))
                await self._check(response, sent_at)
            yield response.content

    def refusal(self, code: int, status: Json, retry_after: float | None = None) -> ApiError:
        """The error for an HTTP code and the `Status` object that came with it."""
        message = str(code)
        with contextlib.suppress(ValueError):
            message += f" {HTTPStatus(code).phrase}"
        reason = status.get("message")
        if isinstance(reason, str) and reason not in message:
            message += f": {printable(self._cluster.login.redact(reason), 800)}"
        if code in _ABOUT_AN_OBJECT:
            if status.get("kind") != "Status":  # A gateway's 404 does not say that a Lease is gone.
                return ApiError(f"{_NOT_THE_API}: {message}")
            if isinstance(details := status.get("details"), dict) and details.get("name"):
                return _OrdinaryAnswer(message, code, retry_after)
        return ApiError(message, code, retry_after)

    @contextlib.asynccontextmanager
    async def reconnecting_on_failure(self, method: str) -> AsyncIterator[None]:
        try:
            yield
        except ApiError as error:
            # Collectors often race each other. A write is rarely refused, and may cost a Lease.
            if not (isinstance(error, _OrdinaryAnswer) and method in ("GET", "DELETE")):
                await self.reconnect()
            raise

    async def _check(self, response: aiohttp.ClientResponse, sent_at: float) -> None:
        if 200 <= response.status < 300:
            # Errors are left out: they may come from a proxy, with the proxy's clock.
            self._cluster.clock.note_reply(response.headers.get("Date"), sent_at)
            return
        try:
            status = decode(await read_body(response))
        except ApiError:
            status = {}
        retry_after = parse_duration(response.headers.get("Retry-After", ""))
        raise self.refusal(response.status, status, retry_after)

    @contextlib.asynccontextmanager
    async def _bounded(self) -> AsyncIterator[None]:
        with hiding_causes():
            try:
                async with asyncio.timeout(self.deadline):
                    yield
            except TimeoutError:
                source = f" from {login}" if (login := self._cluster.login.waiting_for) else ""
                waited = format_duration(self.deadline)
                raise ApiError(f"no answer{source} within {waited}") from None
            except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
                raise ApiError("the connection broke during the reply") from None


def decode(data: bytes) -> Json:
    if (document := parse_object(data)) is None:
        raise ApiError(f"{_NOT_THE_API}: it is not a JSON object")
    return document


@contextlib.contextmanager
def expecting(thing: str) -> Iterator[None]:
    """A gateway in front of the API may answer 200 with JSON of its own."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ApiError(f"{_NOT_THE_API}: it is not {thing}") from None


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    chunks = []
    size = 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > _LARGEST_REPLY:
            raise ReplyTooLarge(f"the reply is over {_LARGEST_REPLY >> 20} MiB")
    return b"".join(chunks)
