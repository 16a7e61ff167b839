"""The steps of the demo. A result is printed only after it has been seen in the API."""

import contextlib
import math
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import click

from lease_identity.demo.replicas import (
    EXPECTED,
    GROUP,
    LEASE_SECONDS,
    NAMESPACE,
    RENEW_SECONDS,
    Replica,
    Replicas,
)
from lease_identity.kube.cluster import load_cluster
from lease_identity.local import ControlPlane
from lease_identity.local.errors import with_log
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.process import REFUSED_STATUS
from lease_identity.status.readings import Reading, follow
from lease_identity.status.screen import Screen
from lease_identity.status.tables import Layout
from lease_identity.status.terminal import wants_colour, write
from lease_identity.view.rules.member import Member, summarize_members
from lease_identity.view.rules.state import State

_TICK_SECONDS = 0.2
_STEP_SECONDS = 90
_READING_SECONDS = 2


class StepNotSeen(Exception):
    pass


class Display:
    def __init__(self, screen: Screen | None) -> None:
        self.live = screen is not None  # A person is watching, and needs time to read.
        self._screen = screen

    def heading(self, title: str, *notes: str) -> None:
        title = click.style(title, bold=True) if wants_colour() else title
        self._say("", title, *(f"   {note}" for note in notes))

    def outcome(self, line: str, reading: Reading) -> None:
        self._say(f"   {line}")
        if not self._screen:
            layout = Layout()
            table, members = layout.new_table(colour=False), [*layout.subjects(reading).values()]
            table.add_columns_for(members)
            lines = table.lines([*map(table.row, members)]) + layout.footer(reading)
            write(*(f"     {line}" for line in lines))

    def show(self, reading: Reading) -> None:
        if self._screen:
            self._screen.show(reading)

    def _say(self, *lines: str) -> None:
        (self._screen.say if self._screen else write)("\n".join(lines))


async def play(plane: ControlPlane, replicas: Replicas, display: Display, *, stay: bool) -> None:
    cluster = load_cluster(plane.kubeconfig, None)
    settings = ExpectedSettings(
        namespace=NAMESPACE, group=GROUP, renew_interval=RENEW_SECONDS, expected=EXPECTED
    )
    readings = follow(cluster, settings, _TICK_SECONDS)
    async with contextlib.aclosing(readings):
        stage = _Stage(readings, display)
        await _tell(stage, replicas)
        if stay:
            title = "The demo runs until you press Ctrl-C. Try these commands in another terminal:"
            display.heading(title, *_things_to_try(plane, stage.running[0]))
            await stage.linger(math.inf)


async def _tell(stage: "_Stage", replicas: Replicas) -> None:
    await stage.step(
        f"1. Start three replicas of `lease-identity run`, as the group {NAMESPACE}/{GROUP}.",
        f"Each renews its Lease every {RENEW_SECONDS}s. The Lease lasts {LEASE_SECONDS}s. "
        "(The defaults are 10s and 1h.)",
    )
    first, crashed, stopped = stage.running = [replicas.start(f"node-{n}") for n in (1, 2, 3)]
    await stage.see("all three are live", stage.only_the_running_are_listed)

    await stage.step("2. Crash node-2 with kill -9. Its Lease is not deleted.")
    lease = next(each.name for each in stage.members if each.hostname == crashed.name)
    stage.running.remove(crashed)
    crashed.process.kill()
    await stage.see(
        f"node-2 is stale: its last renewal is more than {timing.LIVE} intervals old",
        lambda: stage.state_of(crashed) is State.STALE,
    )
    await stage.see(
        "its Lease has expired, and another replica has deleted it",
        lambda: (
            stage.only_the_running_are_listed()
            and any(each.has_logged(f"deleted Lease {lease}") for each in stage.running)
        ),
    )

    await stage.step("3. Start a replacement, node-4.")
    stage.running.append(replicas.start("node-4"))
    await stage.see("node-4 is live, with a new Lease", stage.only_the_running_are_listed)

    await stage.step("4. Stop node-3 cleanly, with SIGTERM.")
    stage.running.remove(stopped)
    stopped.process.terminate()
    await stage.see(
        "it has released its Lease, and node-1's /metrics says 2 live",
        lambda: (
            stopped.process.poll() == 0
            and stopped.has_logged("released")
            and stage.only_the_running_are_listed()
            and first.live_count() == len(stage.running)
        ),
    )
    await _upgrade(stage, replicas)


async def _upgrade(stage: "_Stage", replicas: Replicas) -> None:
    await stage.step(
        "5. Upgrade to version 2. A migration first runs `lease-identity wait --all version=2`."
    )
    old, gate = stage.running, replicas.run("wait", "wait", "--all=version=2")
    new = [replicas.start(f"node-{n}", version=2) for n in (5, 6)]
    stage.running = old + new
    await stage.see(
        "two new replicas are live, but `wait` blocks: node-1 and node-4 have version=1",
        lambda: (
            stage.only_the_running_are_listed()
            and all(gate.has_logged(f"({each.name}) has version=1") for each in old)
            and gate.process.poll() is None
        ),
    )
    stage.running = new
    for replica in old:
        replica.process.terminate()
    await stage.see(
        "the old replicas have stopped, and `wait` has passed",
        lambda: gate.process.poll() == 0 and stage.only_the_running_are_listed(),
    )

    await stage.step(
        "6. Make that last with `lease-identity require --at-least version=2`. Then roll back."
    )
    recording = replicas.run("require", "require", "--at-least=version=2")
    await stage.see("the requirement is recorded", lambda: recording.process.poll() == 0)
    late = replicas.start("node-7")
    await stage.see(
        "node-7, which has version=1, was refused: it exited with status 4",
        lambda: (
            late.process.poll() == REFUSED_STATUS
            and late.has_logged("has version=1, below 2")
            and stage.only_the_running_are_listed()
        ),
    )


def _things_to_try(plane: ControlPlane, replica: Replica) -> list[str]:
    kubectl = "kubectl" if shutil.which("kubectl") else shlex.quote(str(plane.kubectl))
    script = Path(sys.executable).with_name("lease-identity")
    program = [str(script)] if script.exists() else [sys.executable, "-m", "lease_identity"]
    return [
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f"{kubectl} get leases -n {NAMESPACE}",
        f"{shlex.join(program)} status {NAMESPACE}/{GROUP} -o wide",
        f"curl -s {replica.metrics_url} | grep ^lease_identity_leases",
        f"kill -9 {replica.process.pid}  # crashes {replica.name}",
    ]


class _Stage:
    def __init__(self, readings: AsyncIterator[Reading], display: Display) -> None:
        self.running: list[Replica] = []
        self._latest = Reading([])  # The last one that was current.
        self._readings = readings
        self._display = display
        self._began_at = monotonic()

    @property
    def members(self) -> list[Member]:
        return self._latest.members

    async def step(self, title: str, *notes: str) -> None:
        if self._display.live and self.members:
            await self.linger(_READING_SECONDS)
        self._display.heading(title, *notes)
        self._began_at = monotonic()

    async def see(self, outcome: str, seen: Callable[[], bool]) -> None:
        deadline = monotonic() + _STEP_SECONDS
        while (not_current := await self._look()) or not seen():
            for replica in self.running:
                if (status := replica.process.poll()) is not None:
                    ending = f"{replica.name} exited with status {status}"
                    raise StepNotSeen(with_log(ending, replica.log))
            if monotonic() > deadline:
                instead = not_current or summarize_members(self.members)
                raise StepNotSeen(f"did not see within {_STEP_SECONDS}s that {outcome} ({instead})")
        self._display.outcome(f"After {monotonic() - self._began_at:.1f}s {outcome}.", self._latest)

    async def linger(self, seconds: float) -> None:
        until = monotonic() + seconds
        while monotonic() < until:
            await self._look()

    def state_of(self, replica: Replica) -> State | None:
        return {each.hostname: each.state for each in self.members}.get(replica.name)

    def only_the_running_are_listed(self) -> bool:
        states = [self.state_of(replica) for replica in self.running]
        return states == [State.LIVE] * len(self.members)

    async def _look(self) -> str | None:
        """Take the next reading. If it is not current, return why."""
        reading = await anext(self._readings)
        if not reading.not_current:
            self._latest = reading
        # The namespace is missing until the first replica creates it, so do not warn about that.
        self._display.show(Reading(reading.groups, reading.not_current))
        return reading.not_current
