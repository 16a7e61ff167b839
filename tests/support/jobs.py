"""`exec` processes that run job.py. Their records are checked together with those of members."""

import re
import sys
import time
from hashlib import blake2b
from pathlib import Path

import psutil

from lease_identity import Group, Identity
from tests.support.instance import Instance
from tests.support.owners import Owners, _Records
from tests.support.waiting import wait_until

KEY = "7"  # The members of `Owners` want it too.
# A background job of a script ignores these, and its children inherit that.
WITH_DEFAULT_SIGNALS = [
    *(sys.executable, "-I", "-S", "-c"),
    "import os, sys; from signal import *\n"
    "for each in SIGINT, SIGQUIT, SIGHUP: signal(each, SIG_DFL)\n"
    "os.execvp(sys.argv[1], sys.argv[1:])",
]


def pids(word: str, job: Instance) -> list[int]:
    """Of each process that has said `started`, or `detached`."""
    return [*map(int, re.findall(rf"(?m)^{word} (\d+)$", job.output))]


def signals_of(pid: int, job: Instance) -> list[str]:
    return re.findall(rf"(?m)^got {pid} (\w+)$", job.output)


def survivors(job: Instance) -> list[int]:
    return [*filter(_is_running, pids("started", job) + pids("detached", job))]


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Jobs(Owners):
    def __init__(self, api, launcher, folder: Path, interval: float) -> None:
        super().__init__(api, launcher, folder, interval)
        self._where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace}
        # The very first member of a group waits for 2.5 of its intervals, so let it be a quick one.
        with (
            Identity(group="web", renew_interval=0.2, **self._where) as me,
            Group(identity=me, grace=0) as group,
        ):
            wait_until(lambda: group.owns(KEY))

    def exec(self, *command: object, **flags: object) -> Instance:
        interval = {"renew_interval": f"{self.interval}s", "lease_duration": None}
        flags = {"group": "web", "key": KEY, "prefix": WITH_DEFAULT_SIGNALS} | interval | flags
        return self._launcher.start("exec", "--", *command, **flags)

    def start_job(self, *traits: str, key: str = KEY, **flags: object) -> Instance:
        (file := self._folder / f"records-{len(self._records) + 1}").touch()
        program = Path(__file__).with_name("job.py")
        job = self.exec(sys.executable, "-I", "-S", program, file, key, *traits, key=key, **flags)
        self._records[job] = _Records(job, file)
        return job

    def run_job(self, *traits: str, **flags: object) -> Instance:
        """Start it, and wait until it has all its processes."""
        job = self.start_job(*traits, **flags)
        self.wait_until_running(job)
        wait_until(lambda: len(survivors(job)) == 1 + ("parent" in traits))
        return job

    def start_successor(self, *traits: str, **flags: object) -> Instance:
        """Start it, and wait until it is in the roster. Then nothing but the key holds it back."""
        job = self.start_job(*traits, **flags)
        self.wait_until_in_roster(job)
        return job

    def wait_until_in_roster(self, *jobs: Instance) -> None:
        names = [each.lease_name for each in jobs]
        wait_until(lambda: all(v in str(self._api.get_lease("web.owners")) for v in names))

    def wait_until_running(self, *owners: Instance, key: str | None = None) -> Instance:
        """Until one of them makes a new record with a key, or with this key. Return that one."""
        began_at = time.monotonic()

        def working() -> Instance | None:
            assert all(each.running for each in owners), owners
            keys = {each: self.keys_of(each, began_at) or () for each in owners}
            return next((k for k, v in keys.items() if (key in v if key else v)), None)

        return wait_until(working)

    def ids_by_rank(self, count: int) -> list[str]:
        """Stable ids. The last one wins KEY."""

        def rank(stable_id: str) -> bytes:
            name = Identity(group="web", stable_id=stable_id, **self._where).name
            return blake2b(f"{name}/{KEY}".encode()).digest()

        return sorted(map(str, range(count)), key=rank)
