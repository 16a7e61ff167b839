"""The programs that own keys or hold a lock, and one running process of each."""

import asyncio
import contextlib
import http.client
import itertools
import json
import math
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import worker
from benchmarks.ledger import Ledger
from benchmarks.worker import LOCK
from tests.support.api import AdminApi
from tests.support.command import environment
from tests.support.waiting import wait_until

INTERVAL = 10  # The default. No worker sets one.

_numbers = itertools.count(1)


@dataclass
class Site:
    """Where the processes of one group run."""

    api: AdminApi
    folder: Path
    ledger: Ledger
    kubeconfig: Path
    etcd_url: str
    processes: list["Process"] = field(default_factory=list)


@contextlib.asynccontextmanager
async def new_site(api: AdminApi, keys: Sequence[str]) -> AsyncIterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(api, Path(folder), Ledger(keys), api.plane.kubeconfig, api.plane.etcd_url)
        try:
            yield site
        finally:
            await asyncio.gather(*(each.stop(signal.SIGKILL) for each in site.processes))


async def until(condition: Callable[[], object], timeout: float, poll: float = 0.1) -> bool:
    """Whether the condition became true in time."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(poll)
    return True


class Process:
    """It enters what it says into the ledger. A Python process is loaded first, and then waits."""

    def __init__(self, contender: "Contender", site: Site, *kubeconfigs: Path) -> None:
        self.contender, self.site, self.number = contender, site, next(_numbers)
        self.kubeconfigs = kubeconfigs or (site.kubeconfig,)
        self.members: list[str] = []
        self.began_at: float | None = None  # When its start-up was over.
        self.has_exited = False
        self.log = site.folder / f"{self.number}.log"
        self._said: dict[str, asyncio.Queue] = {"ready": asyncio.Queue(), "answer": asyncio.Queue()}
        self._ended_at = math.inf
        self._child: asyncio.subprocess.Process | None = None
        site.processes.append(self)

    @property
    def pid(self) -> int:
        return self._child.pid

    async def load(self) -> "Process":
        if self.contender.is_python:
            await self._spawn()
            await self._hear("ready")
        return self

    async def begin(self) -> "Process":
        if self.contender.is_python:
            self._child.stdin.write(b"begin\n")
        else:
            await self._spawn()
        return self

    async def ask(self, question: str) -> list:
        self._child.stdin.write(f"{question}\n".encode())
        return await self._hear("answer")

    async def stop(self, number: int = signal.SIGTERM) -> None:
        if self._child is None or self.has_exited:
            return
        # Only our own workers record what they do after SIGTERM.
        if number == signal.SIGKILL or not self.contender.shares_keys:
            self._ended_at = time.monotonic()
        with contextlib.suppress(ProcessLookupError):
            self._child.send_signal(number)
        if not await until(lambda: self.has_exited, 3 * INTERVAL, poll=0.02):
            print(f"{self.contender.name} did not stop, so it is killed", file=sys.stderr)
            await self.stop(signal.SIGKILL)

    async def _spawn(self) -> None:
        with self.log.open("wb") as log:
            self._child = await asyncio.create_subprocess_exec(
                *map(str, self.contender.command(self)),
                env=environment(self.site.folder),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log if self.contender.is_python else asyncio.subprocess.STDOUT,
                limit=2**20,
            )
        self._reading = asyncio.create_task(self._read())

    async def _hear(self, what: str) -> list:
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(self._said[what].get(), 12 * INTERVAL)
        raise AssertionError(f"no {what!r} from {self.contender.name}:\n{self.log.read_text()}")

    async def _read(self) -> None:
        async for line in self._child.stdout:
            for what, at, *details in self.contender.records(self, line.decode()):
                self._enter(what, at, details)
        for member in self.members:
            self.site.ledger.end_all(min(self._ended_at, time.monotonic()), member)
        await self._child.wait()
        self.has_exited = True

    def _enter(self, what: str, at: float, details: list) -> None:
        if what == "start":
            self.site.ledger.start(at, *details)
        elif what == "end":
            self.site.ledger.end(min(at, self._ended_at), *details)
        elif what == "member":
            self.members += details
        elif what == "began":
            self.began_at = at
        else:
            self._said[what].put_nowait(details[0] if details else None)


@dataclass(frozen=True)
class Contender:
    """A kind of `worker.py`, or else another program."""

    name: str
    kind: str = ""
    program: Path = Path(sys.executable)

    is_python = True
    shares_keys = True  # Otherwise one process holds one lock.
    period = INTERVAL  # Between two renewals.

    def prepare(self, api: AdminApi) -> None:
        """Create what a new group needs."""

    def command(self, process: Process) -> list[object]:
        site = process.site
        arguments = [self.kind, site.api.namespace, process.number, len(site.ledger.spans)]
        return [self.program, "-P", worker.__file__, *arguments, *process.kubeconfigs]

    def records(self, process: Process, line: str) -> list[list]:
        return [json.loads(line)]

    def renewal(self, process: Process) -> float:
        """A number that rises with each renewal of this owner, and at no other time."""
        lease = process.site.api.get_lease(process.members[0] if self.shares_keys else LOCK)
        return datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp()


class PythonElection(Contender):
    shares_keys, period = False, 5


class KopfPeering(Contender):
    shares_keys, period = False, 50

    def prepare(self, api: AdminApi) -> None:
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        definition = {
            "metadata": {"name": "kopfpeerings.kopf.dev"},
            "spec": {
                "group": "kopf.dev",
                "scope": "Namespaced",
                "names": {"kind": "KopfPeering", "plural": "kopfpeerings"},
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            },
        }
        api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        peering = {"apiVersion": "kopf.dev/v1", "kind": "KopfPeering", "metadata": {"name": LOCK}}
        wait_until(lambda: api.request("POST", self._path(api), peering)[0] == 201)

    def renewal(self, process: Process) -> float:
        api = process.site.api
        peer = api.call("GET", f"{self._path(api)}/{LOCK}")["status"][process.members[0]]
        return datetime.fromisoformat(peer["lastseen"]).timestamp()

    def _path(self, api: AdminApi) -> str:
        return f"/apis/kopf.dev/v1/namespaces/{api.namespace}/kopfpeerings"


class ClientGo(Contender):
    """kube-scheduler, which releases its Lease on SIGTERM. A line counts when it arrives."""

    is_python, shares_keys, period = False, False, 2

    def command(self, process: Process) -> list[object]:
        site = process.site
        settings = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(site.kubeconfig)},
            "leaderElection": {"resourceName": LOCK, "resourceNamespace": site.api.namespace},
            "delayCacheUntilActive": True,  # So the election does not wait for the scheduler.
        }
        (path := site.folder / f"{process.number}.json").write_text(json.dumps(settings))
        return [self.program, f"--config={path}", "--secure-port=0"]

    def records(self, process: Process, line: str) -> list[list]:
        now, name = time.monotonic(), f"peer-{process.number}"
        if "attempting to acquire leader lease" in line.lower():
            return [["began", now], ["member", now, name]]
        if "successfully acquired lease" in line.lower():
            return [["start", now, name, LOCK]]
        if "failed to renew lease" in line.lower():
            return [["end", now, name, LOCK]]
        return []


class EtcdLock(Contender):
    """With `--debug`, it prints its settings before it connects. That line ends its start-up."""

    is_python, shares_keys, period = False, False, 10 / 3

    def command(self, process: Process) -> list[object]:
        site = process.site
        return [self.program, "--debug", f"--endpoints={site.etcd_url}", "lock", site.api.namespace]

    def records(self, process: Process, line: str) -> list[list]:
        now, name = time.monotonic(), f"peer-{process.number}"
        if process.began_at is None:
            return [["began", now], ["member", now, name]]
        if line.startswith(f"{process.site.api.namespace}/"):
            process.log.write_text(line)  # The lock's key, which ends with the id of its lease.
            return [["start", now, name, LOCK]]
        return []

    def renewal(self, process: Process) -> float:
        lease = int(process.log.read_text().rpartition("/")[2], 16)
        address = urlsplit(process.site.api.plane.etcd_url).netloc
        with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as connection:
            connection.request("POST", "/v3/lease/timetolive", json.dumps({"ID": lease}))
            return int(json.load(connection.getresponse()).get("TTL", 0))
