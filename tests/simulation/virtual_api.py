"""An event loop whose clock jumps, and an API server in memory, for the shipped coroutines."""

import asyncio
import collections
import contextvars
import itertools
import random
import selectors
import sys
import time
import uuid
from datetime import datetime
from email.utils import formatdate
from types import SimpleNamespace

from lease_identity.kube.api import Api
from lease_identity.kube.cluster import Clock
from lease_identity.kube.errors import ApiError
from lease_identity.lease.naming import GROUP_LABEL, HOLDER_MANAGER
from lease_identity.runtime import clock
from tests.support.pods import whole_second
from tests.support.values import EPOCH

_RENEWAL = {"f:spec": {"f:renewTime": {}, "f:holderIdentity": {}}}


class _Jumps(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-6
        return []


class Process:
    """Its tasks share the loop with all others, but they have their own chance and wall clock."""

    def __init__(self, seed):
        self.random, self.skew = random.Random(seed), 0
        self.is_frozen, self._backlog = False, []
        self.context = contextvars.Context()
        self.context.run(_process.set, self)

    def after_step(self):
        pass

    def thaw(self):
        asyncio.get_running_loop()._ready.extend(self._backlog)
        self.is_frozen, self._backlog = False, []


_process = contextvars.ContextVar("process", default=None)


class _Step:
    _cancelled = False

    def __init__(self, process, handle):
        self._process, self._handle = process, handle

    def _run(self):
        if self._process.is_frozen:
            self._process._backlog.append(self._handle)
        else:
            self._handle._run()
            self._process.after_step()


class _Ready(collections.deque):
    """The callbacks that the loop runs next."""

    def popleft(self):
        handle = super().popleft()
        process = None if handle.cancelled() else handle._context.get(_process)
        return handle if process is None else _Step(process, handle)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, seed):
        self._jumps, self.random = _Jumps(), random.Random(seed)
        super().__init__(self._jumps)
        self._ready = _Ready()

    def time(self):
        return self._jumps.now

    def _write_to_self(self):
        """There is no other thread, so nothing has to wake the loop."""


def now():
    return asyncio.get_running_loop().time()


def wall_time():
    return EPOCH + now()


def _own_wall_time():
    return wall_time() + (process.skew if (process := _process.get()) else 0)


def draw():
    return (_process.get() or asyncio.get_running_loop()).random


def virtualize(monkeypatch):
    """The package gets its time and its chance from the loop, and its replies from a `Client`."""
    fakes = {
        "monotonic": (clock.monotonic, now),
        "chance": (clock.chance, lambda: draw().random()),
        "time": (time, SimpleNamespace(**vars(time) | {"time": _own_wall_time})),
        "uuid": (uuid, SimpleNamespace(uuid4=lambda: uuid.UUID(int=draw().getrandbits(128)))),
    }
    for module in [each for name, each in sys.modules.items() if name.startswith("lease_identity")]:
        for name, (real, fake) in fakes.items():
            if vars(module).get(name) is real:
                monkeypatch.setattr(module, name, fake)
    dates = SimpleNamespace(now=lambda zone: datetime.fromtimestamp(_own_wall_time(), zone))
    monkeypatch.setattr("lease_identity.hold.heartbeat.datetime", dates)
    monkeypatch.setattr(Api, "call", lambda api, *request: api._cluster.call(api, *request))
    monkeypatch.setattr(Api, "stream", lambda api, path: api._cluster.stream(api, path))


class Server:
    """It stores Leases. For each other resource, `lists` has a function that gives the items."""

    def __init__(self, **lists):
        self.leases, self.down_until = {}, 0
        self._lists, self._versions = lists, itertools.count(1)

    def answer(self, method, path, body):
        path, _, query = path.partition("?")
        parent, _, name = path.rpartition("/")
        if method == "GET" and not parent.endswith("/leases"):
            metadata = {"resourceVersion": str(next(self._versions))}
            return {"metadata": metadata, "items": self._items(name)}
        stored = self.leases.get(body["metadata"]["name"] if method == "POST" else name)
        if method == "POST" and stored:
            raise ApiError("it exists", 409)
        if method != "POST" and not stored:
            raise ApiError("it is not found", 404)
        if method == "GET":
            return stored
        version = body.get("preconditions", body.get("metadata")).get("resourceVersion")
        if version and version != stored["metadata"]["resourceVersion"]:
            raise ApiError("it has changed", 409)
        if method == "DELETE":
            del self.leases[name]
            return {"kind": "Status"}
        return self.store(body, renews=query == f"fieldManager={HOLDER_MANAGER}")

    def _items(self, resource):
        if resource == "leases":
            return [v for v in self.leases.values() if GROUP_LABEL in v["metadata"]["labels"]]
        return self._lists.get(resource, list)()

    def store(self, body, renews=False):
        name, version = body["metadata"]["name"], str(next(self._versions))
        stamp, before = whole_second(wall_time()), self.leases.get(name, {}).get("metadata", {})
        renewal = [{"manager": HOLDER_MANAGER, "time": stamp, "fieldsV1": _RENEWAL}]
        metadata = body["metadata"] | {
            "uid": before.get("uid", version),
            "creationTimestamp": before.get("creationTimestamp", stamp),
            "resourceVersion": version,
            "managedFields": renewal if renews else before["managedFields"],
        }
        self.leases[name] = body | {"metadata": metadata}
        return self.leases[name]


class Client:
    """The `Cluster` of one process. `delay` says how long a request is on its way."""

    login = SimpleNamespace(patiently=lambda read: read(), authorization="")

    def __init__(self, server, delay, loss):
        self.clock, self.is_cut_off, self.is_dead = Clock(), False, False
        self._server, self._delay, self._loss = server, delay, loss

    def limit_pauses(self, seconds):
        pass

    async def call(self, api, method, path, body=None):
        if self.is_dead:
            raise ApiError("it sends nothing more")
        loop, sent_at, delay = asyncio.get_running_loop(), now(), self._delay(method, path)
        reply, is_lost = loop.create_future(), draw().random() < self._loss

        def arrive():  # Also if its sender has died, or has given up.
            try:
                if self.is_cut_off or now() < self._server.down_until:
                    raise ApiError("the API is down")
                reply.set_result(self._server.answer(method, path, body))
            except ApiError as error:
                reply.set_result(error)

        loop.call_later(delay, arrive)
        await asyncio.sleep(min(delay, 1) if is_lost else delay + draw().uniform(0.001, 0.05))
        if is_lost:
            raise ApiError("no answer")
        if isinstance(result := reply.result(), ApiError):
            raise result
        self.clock.note_reply(formatdate(wall_time(), usegmt=True), sent_at)
        return result
