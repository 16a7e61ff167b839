"""HTTP: a listener that limits its connections, and the paths for metrics and for probes."""

import asyncio
import contextlib
import errno
import logging
import math
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from typing import NamedTuple

from aiohttp import web

from lease_identity.kube.errors import system_message
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.limits import HTTP_SHARE, most_connections
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import (
    Runnable,
    Server,
    why_not_live,
    why_not_ready,
    why_not_started,
)
from lease_identity.runtime.settings import Address, SettingError

# aiohttp would log a traceback for each client that does not speak HTTP, and quote its headers.
_SILENT = logging.Logger("lease_identity.http", logging.CRITICAL + 1)

_BACKLOG = 512  # A connection that waits here takes no descriptor.

_QUIET_SECONDS = 600.0

_RETRY_SECONDS = 0.1
_ROOM_POLL_SECONDS = 0.002


class ConnectionLimits(NamedTuple):
    share: float  # Of the open files.
    grace: float  # Even in a burst, a connection has this long. The newer ones wait meanwhile.
    lifetime: float


@contextlib.asynccontextmanager
async def http_server(
    setting: str, address: Address, routes: Iterable[web.RouteDef], limits: ConnectionLimits
) -> AsyncIterator[str]:
    """Listen, and yield the URL. Raises `SettingError` for `setting` if the port cannot be used."""
    app = web.Application()
    app.add_routes(routes)
    app.on_response_prepare.append(_close_afterwards)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server is not None
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            listeners = await _listen_on(address, stack)
        except (OSError, UnicodeError) as error:
            raise SettingError(setting, cannot_listen(address, error)) from None
        url = f"http://{Address(address.host, listeners[0].getsockname()[1])}"
        acceptor = Acceptor(runner.server, limits, url)
        async with acceptor.accepting(listeners):
            yield url


async def _close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
    """Then no client keeps an idle connection, or reuses one just as we close it."""
    response.force_close()
    response.headers["Connection"] = "close"


async def bind(address: Address) -> asyncio.Server:
    """A socket for each address of the host. It does not listen yet."""
    return await asyncio.get_running_loop().create_server(
        asyncio.Protocol, address.host or None, address.port, start_serving=False
    )


async def _listen_on(address: Address, stack: contextlib.AsyncExitStack) -> list[socket.socket]:
    """`stack` closes the sockets."""
    with contextlib.closing(await bind(address)) as server:
        listeners = [stack.enter_context(each.dup()) for each in server.sockets]
    for each in listeners:
        each.setblocking(False)
        each.listen(_BACKLOG)
    return listeners


def cannot_listen(address: Address, error: Exception) -> str:
    code = getattr(error, "errno", None) or 0
    if code == errno.EADDRINUSE:
        return f"{address} is already in use; choose another port, or 'off'"
    cause = "the host is unknown"
    # On macOS and Windows, the number of a failed look-up is positive too.
    if isinstance(error, OSError) and code and not isinstance(error, socket.gaierror):
        cause = system_message(error)
    return f"cannot listen on {address} ({cause}); choose another address, or 'off'"


class _Connection(NamedTuple):
    peer: socket.socket
    transport: asyncio.Transport
    accepted_at: float
    timer: asyncio.TimerHandle


class Acceptor:
    def __init__(
        self, protocol: Callable[[], asyncio.Protocol], limits: ConnectionLimits, url: str
    ) -> None:
        self._limits = limits
        self._protocol = protocol
        self._most = most_connections(limits.share)
        self._url = url
        self._full_at = -math.inf
        self._loop = asyncio.get_running_loop()
        self._open: deque[_Connection] = deque()  # The oldest is first.

    @contextlib.asynccontextmanager
    async def accepting(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._keep_accepting(each)) for each in listeners]
        try:
            yield
        finally:
            # A timer runs after the I/O that is ready. asyncio logs an error if an accept is
            # cancelled just before that.
            for task in tasks:
                self._loop.call_later(0, task.cancel)
            await asyncio.wait(tasks)

    async def _keep_accepting(self, listener: socket.socket) -> None:
        while True:
            try:
                peer, _ = await self._loop.sock_accept(listener)
                await self._admit(peer)
            except ConnectionError:
                pass  # The client has already gone.
            except OSError as error:  # Most likely, the rest of the program took every descriptor.
                self._warn(f"cannot accept a connection ({error.strerror})")
                await asyncio.sleep(_RETRY_SECONDS)

    async def _admit(self, peer: socket.socket) -> None:
        try:
            await self._make_room()
            transport, _ = await self._loop.connect_accepted_socket(self._protocol, peer)
        except BaseException:
            peer.close()
            raise
        timer = self._loop.call_later(self._limits.lifetime, _drop, peer, transport)
        self._open.append(_Connection(peer, transport, self._loop.time(), timer))

    async def _make_room(self) -> None:
        while self._is_full():
            if self._loop.time() < self._open[0].accepted_at + self._limits.grace:
                await asyncio.sleep(_ROOM_POLL_SECONDS)
                continue
            self._warn(f"is at its limit of {self._most} connections, and closes the oldest")
            oldest = self._open.popleft()
            oldest.timer.cancel()
            _drop(oldest.peer, oldest.transport)

    def _is_full(self) -> bool:
        for closed in [each for each in self._open if _is_closed(each.peer)]:
            closed.timer.cancel()
            self._open.remove(closed)
        return len(self._open) >= self._most

    def _warn(self, problem: str) -> None:
        """Once, and again only after a long time with room."""
        last, self._full_at = self._full_at, monotonic()
        if self._full_at - last > _QUIET_SECONDS:
            line = "%s %s; look for a client that does not close its connections"
            log.warning(line, self._url, problem, extra={"event": "connection_limit"})


def _is_closed(peer: socket.socket) -> bool:
    """A transport that is only closing keeps its descriptor for as long as nobody reads."""
    return peer.fileno() < 0


def _drop(peer: socket.socket, transport: asyncio.Transport) -> None:
    if not _is_closed(peer):
        transport.abort()


_LIMITS = ConnectionLimits(HTTP_SHARE, grace=0.02, lifetime=10)  # /livez must not wait long.
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PROBES = {"/startupz": why_not_started, "/livez": why_not_live, "/readyz": why_not_ready}


def serve_http(
    address: Address, runnables: Sequence[Runnable], metrics: Callable[[], Iterable[bytes]]
) -> Server:
    async def answer_metrics(_: web.Request) -> web.Response:
        texts = []
        for text in metrics():
            texts.append(text)
            await asyncio.sleep(0)  # With thousands of groups, all at once would delay a renewal.
        return web.Response(body=b"".join(texts), headers={"Content-Type": _METRICS_TYPE})

    async def answer_probe(request: web.Request) -> web.Response:
        reasons = _PROBES[request.path](runnables)
        text = "\n".join(reasons or ["ok"]) + "\n"
        return web.Response(status=503 if reasons else 200, text=text)

    probes = [web.get(path, answer_probe) for path in _PROBES]
    return http_server("listen", address, [web.get("/metrics", answer_metrics), *probes], _LIMITS)
