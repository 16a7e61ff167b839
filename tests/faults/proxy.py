"""A loopback proxy to the real apiserver, for the faults that a test cannot cause for real.

It keeps no Kubernetes state: every successful reply is the apiserver's own.
"""

import asyncio
import contextlib
import json
import ssl
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web
from yarl import URL

from lease_identity.local import ControlPlane
from tests.support.certificates import Authority
from tests.support.ports import free_port

_VERBS = {"POST": "create", "PUT": "update", "DELETE": "delete"}
_PASSED_ON = ("Authorization", "Accept", "Content-Type", "User-Agent")
_PASSED_BACK = ("Content-Type", "Date", "Retry-After")


@dataclass(eq=False)
class Exchange:
    """One request, and the ways to answer it."""

    request: web.Request = field(repr=False)
    body: bytes = field(repr=False)
    proxy: "Proxy" = field(repr=False)
    at: float = field(default_factory=time.monotonic)

    @property
    def token(self) -> str:
        return self.request.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def verb(self) -> str:
        if "watch" in self.request.query:
            return "watch"
        if "dryRun" in self.request.query:
            return "trial"  # A collector sends these beside its own renewals.
        reading = "list" if self.request.path.endswith("/leases") else "get"
        return _VERBS.get(self.request.method, reading)

    async def forward(self) -> aiohttp.ClientResponse:
        """Send it to the apiserver. Except for a watch, the request is complete on return."""
        request = self.request
        reply = await self.proxy.upstream.request(
            request.method,
            URL(self.proxy.target + request.raw_path, encoded=True),
            headers={key: request.headers[key] for key in _PASSED_ON if key in request.headers},
            data=self.body or None,
        )
        if self.verb != "watch":
            await reply.read()
        return reply

    async def answer(self, reply: aiohttp.ClientResponse, **changed: str) -> web.StreamResponse:
        headers = {key: reply.headers[key] for key in _PASSED_BACK if key in reply.headers}
        headers |= changed
        if self.verb != "watch":
            body = await reply.read()
            await self.proxy.hang_if_silenced(self.request)
            return web.Response(status=reply.status, headers=headers, body=body)
        stream = web.StreamResponse(status=reply.status, headers=headers)
        async with reply:
            await stream.prepare(self.request)
            self.proxy.watches[self] = (reply, stream)
            try:
                async for line in reply.content:
                    await self.proxy.hang_if_silenced(self.request)
                    await stream.write(line)
            finally:
                del self.proxy.watches[self]
        return stream

    def hang_up(self) -> web.StreamResponse:
        if self.request.transport is not None:
            self.request.transport.abort()
        return web.Response()


Fault = Callable[[Exchange], Awaitable[web.StreamResponse]]


@dataclass(eq=False)
class _Rule:
    fault: Fault
    verbs: tuple[str, ...]
    token: str | None
    hits: list[Exchange] = field(default_factory=list)

    def applies(self, exchange: Exchange) -> bool:
        chosen = not self.verbs or exchange.verb in self.verbs
        return chosen and self.token in (None, exchange.token)


class Proxy:
    """Runs in its own thread until the `with` block ends."""

    def __init__(self, plane: ControlPlane, authority: Authority, folder: Path) -> None:
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.ca_file = authority.save(folder / "proxy-ca.crt")
        self.target = plane.url
        self.watches: dict[Exchange, tuple[aiohttp.ClientResponse, web.StreamResponse]] = {}
        self._trust = ssl.create_default_context(cafile=plane.ca_file)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        (folder / "proxy.pem").write_text("".join(authority.issue("127.0.0.1")))
        self._tls.load_cert_chain(folder / "proxy.pem")
        self._rules: list[_Rule] = []
        self._silenced: weakref.WeakSet[asyncio.BaseTransport] = weakref.WeakSet()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self) -> "Proxy":
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *exception: object) -> None:
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextlib.contextmanager
    def injecting(
        self, fault: Fault, *verbs: str, token: str | None = None
    ) -> Iterator[list[Exchange]]:
        """Apply a fault to new requests: all, or those with these verbs and this token.

        Yields the requests that it affected, and fails at the end if there are none.
        """
        rule = _Rule(fault, verbs, token)
        self._rules = [rule, *self._rules]
        try:
            yield rule.hits
        finally:
            self._rules = [other for other in self._rules if other is not rule]
        assert rule.hits, "the fault hit no request"

    def end_watches(self, last_event: dict | None = None) -> int:
        """Break the open watches, or end them cleanly with an event. Returns how many."""
        return self._call(self._end_watches(last_event))

    def silence_connections(self) -> int:
        """From now on the open connections carry nothing, and never close. Returns how many."""
        return self._call(self._silence())

    async def hang_if_silenced(self, request: web.Request) -> None:
        if request.transport in self._silenced:
            await asyncio.Event().wait()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self) -> None:
        self.upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._trust, limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
        )
        self._server = web.Server(self._handle, access_log=None)
        self._listener = await self._loop.create_server(
            self._server, "127.0.0.1", self._port, ssl=self._tls
        )

    async def _stop(self) -> None:
        self._listener.close()
        for transport in self._transports():
            transport.abort()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.upstream.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        await self.hang_if_silenced(request)
        exchange = Exchange(request, b"", self)
        try:
            exchange.body = await request.read()
            for rule in self._rules:
                if rule.applies(exchange):
                    rule.hits.append(exchange)
                    return await rule.fault(exchange)
            return await exchange.answer(await exchange.forward())
        except (aiohttp.ClientError, ConnectionError):  # One side has gone; tell the other.
            return exchange.hang_up()

    async def _end_watches(self, last_event: dict | None) -> int:
        watches = {each: parts for each, parts in self.watches.items() if each.request.transport}
        for exchange, (reply, stream) in watches.items():
            if last_event is None:
                exchange.hang_up()
            else:
                await stream.write_eof(json.dumps(last_event).encode() + b"\n")
            reply.close()
        return len(watches)

    async def _silence(self) -> int:
        transports = self._transports()
        for transport in transports:
            self._silenced.add(transport)
            transport.pause_reading()  # So that not even a TLS shutdown is answered.
        return len(transports)

    def _transports(self) -> list[asyncio.Transport]:
        return [each.transport for each in self._server.connections if each.transport]
