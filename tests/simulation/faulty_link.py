"""The way from one process to the API server, with a watch, and with faults that come and go."""

import asyncio
import contextlib
import contextvars
import json
import math
import re
from collections import Counter
from email.utils import formatdate
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import parse_qs

from lease_identity.kube.cluster import Clock
from lease_identity.kube.errors import ApiError
from lease_identity.lease.naming import GROUP_LABEL, HOSTNAME_LABEL, ROSTER_SUFFIX
from tests.simulation.virtual_api import Server, now, wall_time

_FASTEST, _SLOWEST = 0.001, 0.005  # Each way, in seconds.


def outside(moment, action, *arguments):
    """It happens also if the process is frozen or dead."""
    asyncio.get_running_loop().call_at(moment, action, *arguments, context=contextvars.Context())


class WatchedServer(Server):
    def __init__(self):
        super().__init__()
        self.events, self.watches = [], []
        self.on_change = lambda before, after: None

    def answer(self, method, path, body):
        before = self.leases.get(path.rpartition("/")[2])
        reply = super().answer(method, path, body)
        if method == "DELETE":
            self._deleted(before)
        return reply

    def store(self, body, renews=False):
        before = self.leases.get(body["metadata"]["name"])
        self._announce("MODIFIED", stored := super().store(body, renews))
        self.on_change(before, stored)
        return stored

    def delete(self, name):
        if stored := self.leases.pop(name, None):
            self._deleted(stored)

    def _deleted(self, stored):
        metadata = stored["metadata"] | {"resourceVersion": str(next(self._versions))}
        self._announce("DELETED", stored | {"metadata": metadata})
        self.on_change(stored, None)

    def _announce(self, change, stored):
        if GROUP_LABEL in stored["metadata"]["labels"]:
            line = json.dumps({"type": change, "object": stored}).encode() + b"\n"
            version, labels = stored["metadata"]["resourceVersion"], stored["metadata"]["labels"]
            self.events.append((int(version), labels[HOSTNAME_LABEL], line))
            for watch in self.watches:
                watch.send(*self.events[-1][1:])


class Fault(NamedTuple):
    """What happens to the requests and events that match `target`:

    refuse  fails at once, and an open watch breaks
    drop    never arrives; the watch does not notice the events that it loses
    mute    arrives, but its reply is lost
    delay   arrives at the end of the fault, also if its sender has given up or died
    lag     is slow in both directions, by up to a third of the deadline
    """

    kind: str
    target: str  # A pattern for: renew, get, list, watch, event-HOST, roster-get, roster-put.
    until: float
    share: float = 1  # Of the requests and events.


def _kind_of(method, path, body):
    name = body["metadata"]["name"] if method == "POST" else path.partition("?")[0]
    if name.endswith(ROSTER_SUFFIX):
        return "roster-get" if method == "GET" else "roster-put"
    if name.endswith("/leases"):
        return "list"
    return "get" if method == "GET" else "renew"


class Link:
    """The `Cluster` of one process."""

    login = SimpleNamespace(patiently=lambda read: read(), authorization="")

    def __init__(self, server, random, shared_faults):
        self.clock, self.faults, self.sent = Clock(), [], Counter()
        self.server, self.random, self._shared_faults = server, random, shared_faults

    def limit_pauses(self, seconds):
        pass

    def fault_for(self, what):
        for fault in (*self._shared_faults, *self.faults):
            is_hit = now() < fault.until and re.match(fault.target, what)
            if is_hit and self.random.random() < fault.share:
                return fault
        return Fault("none", "", 0)

    def travel_time(self, fault, deadline):
        return self.random.uniform(_FASTEST, deadline / 3 if fault.kind == "lag" else _SLOWEST)

    async def call(self, api, method, path, body=None):
        what = _kind_of(method, path, body)
        return await self._exchange(api, what, lambda: self.server.answer(method, path, body))

    @contextlib.asynccontextmanager
    async def stream(self, api, path):
        query = parse_qs(path.partition("?")[2])
        await self._exchange(api, "watch", dict)
        watch = _Watch(self, api.deadline)
        for version, host, line in self.server.events:
            if version > int(query["resourceVersion"][0]):
                watch.send(host, line)
        outside(now() + int(query["timeoutSeconds"][0]), watch.end)
        self.server.watches.append(watch)
        try:
            yield watch
        finally:
            self.server.watches.remove(watch)

    async def _exchange(self, api, what, serve):
        self.sent[what] += 1
        sent_at, fault = now(), self.fault_for(what)
        reply = asyncio.get_running_loop().create_future()
        there, back = (self.travel_time(fault, api.deadline) for _ in range(2))

        def arrive():
            try:
                result = ApiError("connection refused") if fault.kind == "refuse" else serve()
            except ApiError as error:
                result = error
            if fault.kind != "mute":
                outside(now() + back, settle, result, wall_time())

        def settle(*outcome):
            if not reply.done():
                reply.set_result(outcome)

        if fault.kind != "drop":
            outside((fault.until if fault.kind == "delay" else sent_at) + there, arrive)
        outside(sent_at + api.deadline, settle, ApiError("no answer in time"), None)
        result, date = await reply
        if isinstance(result, ApiError):
            raise result
        self.clock.note_reply(formatdate(date, usegmt=True), sent_at)
        return result


class _Watch:
    """Events keep their order."""

    def __init__(self, link, deadline):
        self._link, self._deadline = link, deadline
        self._last_at, self._arrived, self._has_ended = -math.inf, b"", False
        self._is_readable = asyncio.Event()

    def send(self, host, line):
        fault = self._link.fault_for(f"event-{host}")
        if fault.kind == "refuse":
            self.end()
        elif fault.kind not in ("drop", "mute") and not self._has_ended:
            start = fault.until if fault.kind == "delay" else now()
            at = start + self._link.travel_time(fault, self._deadline)
            self._last_at = max(self._last_at + 1e-6, at)
            outside(self._last_at, self._arrive, line)

    def end(self):
        self._has_ended = True
        self._is_readable.set()

    def _arrive(self, line):
        if not self._has_ended:
            self._arrived += line
            self._is_readable.set()

    async def readany(self):
        if not (self._arrived or self._has_ended):
            self._is_readable.clear()
            await self._is_readable.wait()
        chunk, self._arrived = self._arrived, b""
        return chunk
