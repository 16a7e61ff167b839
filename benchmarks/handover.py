"""The longest time for which a key has no owner, beside release 0.2 and four peers.

Each contender has its default timing, and goes through the same events in groups of three. All of
them run at the same time, on one control plane. ONLY=claims,kopf runs only those contenders.
"""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import quantiles

import psutil

from benchmarks import rig
from benchmarks.contenders import (
    INTERVAL,
    ClientGo,
    Contender,
    EtcdLock,
    KopfPeering,
    Process,
    PythonElection,
    Site,
    new_site,
    until,
)
from benchmarks.ledger import final_owners
from benchmarks.relay import Relay
from benchmarks.rig import Row
from benchmarks.worker import LOCK, POLL, key_names
from lease_identity.local import ControlPlane
from tests.support.conda_forge import find_program
from tests.support.notes import write_false_note
from tests.support.releases import RELEASED, install_release

SIZE = 3
KEYS = key_names(30)
GRACE = INTERVAL / 2
STEP = 5  # The pause after each start and each exit in a rolling restart.
LIVES = (3, 19, 8, 15)  # Of the member that crash-loops. All are below 2 intervals.
OUTAGES = (13, 60)
PHASES = (0.02, 0.5, 0.9)  # How much of the owner's renewal period has passed at a crash.
OUTAGE_PHASES = (0.4, 0.9)
PATIENCE = 12 * INTERVAL
GROUPS_AT_ONCE = 6  # For each contender.

CLAIMS, OWNS, EARLIER = "claims", "owns", "0.2"

NEW_GROUP = "The first start of a new group"
JOIN = "A member joins"
STOP = "An owner stops"
SURGE = "Rolling restart, start first"
REPLACE = "Rolling restart, stop first"
FIRST = "The first member, after a clean stop"
LOOP = "A member crash-loops"
NOTED_CRASH = "A crash with an ended note"
CRASH = "A crash without a note"
UPGRADE = "Rolling upgrade from 0.2"
ROLLBACK = "Rollback to 0.2"
BACK = {
    (seconds, how): f"API back after {seconds} s, {how}"
    for seconds in OUTAGES
    for how in ("refusing", "silent")
}

# With claims, and with only `owns()`.
GOALS = {
    NEW_GROUP: None,
    **dict.fromkeys((JOIN, STOP, SURGE, REPLACE), (0.3, GRACE + 0.5)),
    FIRST: (0.5, 0.5),
    LOOP: (0, 0),
    **dict.fromkeys(BACK.values(), (1.2 * INTERVAL,) * 2),
    **dict.fromkeys((NOTED_CRASH, CRASH, UPGRADE, ROLLBACK)),
}


class Results:
    def __init__(self) -> None:
        self.gaps: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.remarks: dict[tuple[str, str], set[str]] = defaultdict(set)
        self.overlaps: Counter[str] = Counter()
        self.bad_tokens = 0
        self.delays: list[float] = []
        self.busy_percent = 0.0


class Trial:
    """One group of one contender. Each event begins and ends with a group that has settled."""

    def __init__(
        self, contender: Contender, site: Site, loading: asyncio.Lock, results: Results
    ) -> None:
        self._contender, self._site, self._ledger = contender, site, site.ledger
        self._loading, self._results = loading, results
        self._running: list[Process] = []  # The oldest first.

    # Events

    async def new_group(self, contender: Contender | None = None) -> None:
        began_at = await self._begin(*await self._load(SIZE, contender))
        await self._watch(None if contender else NEW_GROUP, began_at)

    async def join(self) -> None:
        await self._watch(JOIN, await self._begin(*await self._load(1)), 2.5 * INTERVAL)

    async def stop(self) -> None:
        since = time.monotonic()
        await self._stop(self._owner())
        await self._watch(STOP, since)

    async def roll(self, event: str, to: Contender | None = None) -> None:
        newcomers, since = await self._load(SIZE, to), time.monotonic()
        for old, new in zip(list(self._running), newcomers, strict=True):
            steps = [partial(self._begin, new), partial(self._stop, old)]
            for step in reversed(steps) if event == REPLACE else steps:
                await step()
                await asyncio.sleep(STEP)
        await self._watch(event, since)

    async def first_member(self) -> None:
        (first,) = await self._load(1)
        await asyncio.gather(*map(self._stop, list(self._running)))
        await asyncio.sleep(STEP)
        await self._watch(FIRST, await self._begin(first))

    async def crash_loop(self) -> None:
        lives, since = await self._load(len(LIVES)), time.monotonic()
        for process, seconds in zip(lives, LIVES, strict=True):
            await asyncio.sleep(await self._begin(process) + seconds - time.monotonic())
            await self._stop(process, signal.SIGKILL)
            await asyncio.sleep(1)
        await self._watch(LOOP, since, 3 * INTERVAL)

    async def crash(self, event: str, phase: float) -> None:
        await self._wait_for_phase(victim := self._owner(), phase)
        since = time.monotonic()
        await self._stop(victim, signal.SIGKILL)
        if event == NOTED_CRASH:
            await asyncio.to_thread(write_false_note, self._site.api, victim.members[0])
        await self._watch(event, since)

    async def refill(self) -> None:
        await self._watch(None, await self._begin(*await self._load(1)))

    async def outage(self, relay: Relay, seconds: int, how: str, phase: float) -> None:
        # Peers may exit. A replacement must not wait for its turn to load.
        spares = await self._load(0 if self._contender.shares_keys else SIZE)
        await self._wait_for_phase(self._owner(), phase)
        event, cut_at = BACK[seconds, how], time.monotonic()
        remarks = self._results.remarks[event, self._contender.name]
        is_back = asyncio.Event()

        async def restart(process: Process) -> None:
            """As a kubelet would, but with no back-off."""
            while await until(lambda: process.has_exited, seconds + PATIENCE):  # noqa: B023
                remarks.add("a process exited")
                self._running.remove(process)
                (process,) = [spares.pop()] if spares else await self._load(1)
                await is_back.wait()
                await self._begin(process)

        async with asyncio.TaskGroup() as tasks:
            restarts = [tasks.create_task(restart(each)) for each in self._running]
            async with getattr(relay, how)():
                await asyncio.sleep(seconds)
            is_back.set()
            if not self._ledger.longest_gap(cut_at, back_at := time.monotonic()):
                remarks.add("no gap in an outage")
            await self._watch(event, back_at, 3 * INTERVAL)
            for task in restarts:
                task.cancel()

    # Steps

    async def _load(self, count: int, contender: Contender | None = None) -> list[Process]:
        """One process loads at a time, so that one core stays free for the others."""
        kind = contender or self._contender
        async with self._loading if kind.is_python and count else contextlib.nullcontext():
            return [await Process(kind, self._site).load() for _ in range(count)]

    async def _begin(self, *processes: Process) -> float:
        """Returns when the start-up of the first one was over."""
        for process in processes:
            self._running.append(await process.begin())
            began = await until(lambda: process.began_at, PATIENCE, poll=0.02)  # noqa: B023
            assert began, f"{process.contender.name} did not start:\n{process.log.read_text()}"
        return processes[0].began_at

    async def _stop(self, process: Process, number: int = signal.SIGTERM) -> None:
        self._running.remove(process)
        await process.stop(number)

    def _owner(self) -> Process:
        return next(each for each in self._running if any(map(self._ledger.holds, each.members)))

    async def _wait_for_phase(self, owner: Process, phase: float) -> None:
        read = partial(asyncio.to_thread, self._contender.renewal, owner)
        async with asyncio.timeout(PATIENCE):
            before = await read()
            while (now := await read()) <= before:
                before = now
                await asyncio.sleep(self._contender.period / 50)
        await asyncio.sleep(phase * self._contender.period)

    def _has_settled(self) -> bool:
        if not (self._ledger.is_served() and all(each.members for each in self._running)):
            return False
        if not self._contender.shares_keys:
            return True
        members = [each.members[0] for each in self._running]
        return self._ledger.is_served_by(final_owners(KEYS, members))

    async def _watch(self, event: str | None, since: float, at_least: float = 0) -> None:
        """Record the longest gap from `since` until the group has settled and stays so."""
        await asyncio.sleep(at_least)
        while settled := await until(self._has_settled, since + 2 * PATIENCE - time.monotonic(), 1):
            await asyncio.sleep(3)
            if self._has_settled():
                break
        if event:
            gap, name = self._ledger.longest_gap(since, time.monotonic()), self._contender.name
            self._results.gaps[event, name].append(gap)
            print(f"{name}: {event}: {gap:.2f} s", file=sys.stderr)
        if not settled:
            raise Unsettled(event or NEW_GROUP)


class Unsettled(Exception):
    """The group did not settle after this event, so its later events are left out."""


Script = Callable[[Trial, Relay], Awaitable[None]]


async def _crashes(event: str, trial: Trial, _: Relay) -> None:
    await trial.new_group()
    for phase in PHASES:
        await trial.crash(event, phase)
        if phase != PHASES[-1]:
            await trial.refill()


async def _joins(trial: Trial, _: Relay) -> None:
    await trial.new_group()
    for _round in range(3):
        await trial.join()
        await trial.stop()
    await trial.first_member()


async def _restarts(event: str, trial: Trial, _: Relay) -> None:
    await trial.new_group()
    for _round in range(2):
        await trial.roll(event)
    await trial.first_member()


async def _crash_loop(trial: Trial, _: Relay) -> None:
    await trial.new_group()
    await trial.crash_loop()


async def _releases(earlier: Contender, trial: Trial, _: Relay) -> None:
    await trial.new_group(earlier)
    await trial.roll(UPGRADE)
    await trial.roll(ROLLBACK, earlier)


async def _outage(seconds: int, how: str, phase: float, trial: Trial, relay: Relay) -> None:
    """Each outage has a new group, because some peers never recover."""
    await trial.new_group()
    await trial.outage(relay, seconds, how, phase)


def _scripts(contender: Contender, earlier: Contender) -> list[tuple[Script, bool]]:
    """Each script, and whether its group is behind a relay. The long ones come first."""
    direct = [partial(_crashes, CRASH), _joins, *(partial(_restarts, e) for e in (SURGE, REPLACE))]
    direct += [partial(_crashes, NOTED_CRASH)] if contender.shares_keys else []
    direct += [partial(_releases, earlier)] if contender.name in (CLAIMS, OWNS) else []
    outages = [partial(_outage, *kind, phase) for kind in reversed(BACK) for phase in OUTAGE_PHASES]
    return [(each, False) for each in [*direct, _crash_loop]] + [(each, True) for each in outages]


def measure(plane: ControlPlane) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        install_release(RELEASED, Path(folder), "--compile-bytecode")
        earlier = Contender(EARLIER, "owns", Path(folder, ".venv/bin/python"))
        contenders = [
            Contender(CLAIMS, "claims"),
            Contender(OWNS, "owns"),
            earlier,
            ClientGo("client-go", program=find_program("node", "kube-scheduler")),
            PythonElection("leaderelection", "leaderelection"),
            KopfPeering("kopf", "peering"),
            EtcdLock("etcdctl", program=find_program("node", "etcdctl")),
        ]
        names = [each.name for each in contenders]
        only = os.environ["ONLY"].split(",") if os.environ.get("ONLY") else names
        if unknown := set(only) - set(names):
            sys.exit(f"ONLY: there is no {', '.join(unknown)}; choose from {', '.join(names)}")
        chosen = [each for each in contenders if each.name in only]
        results = asyncio.run(_run_all(plane, chosen, earlier))
    return _rows(results, [each.name for each in chosen])


async def _run_all(plane: ControlPlane, chosen: Sequence[Contender], earlier: Contender) -> Results:
    results, loading = Results(), asyncio.Lock()
    places = {each.name: asyncio.Semaphore(GROUPS_AT_ONCE) for each in chosen}

    async def run(contender: Contender, script: Script, is_relayed: bool) -> None:
        async with places[contender.name], _stage(plane, contender, is_relayed) as (site, relay):
            try:
                await script(Trial(contender, site, loading, results), relay)
            except* Unsettled as errors:
                results.remarks[str(errors.exceptions[0]), contender.name].add("did not settle")
            results.overlaps[contender.name] += site.ledger.overlaps()
            results.bad_tokens += site.ledger.bad_tokens()

    async def note_delays() -> None:
        while True:
            due_at = time.monotonic() + 0.1
            await asyncio.sleep(0.1)
            results.delays.append(time.monotonic() - due_at)

    noting = asyncio.create_task(note_delays())
    psutil.cpu_percent()
    work = [(n, each, s) for each in chosen for n, s in enumerate(_scripts(each, earlier))]
    async with asyncio.TaskGroup() as tasks:
        for _, contender, script in sorted(work, key=lambda each: each[0]):
            tasks.create_task(run(contender, *script))
    noting.cancel()
    results.busy_percent = psutil.cpu_percent()
    return results


@contextlib.asynccontextmanager
async def _stage(
    plane: ControlPlane, contender: Contender, is_relayed: bool
) -> AsyncIterator[tuple[Site, Relay]]:
    relay = Relay(plane.etcd_url if isinstance(contender, EtcdLock) else plane.url)
    with rig.namespace(plane) as (api, _), contextlib.closing(relay):
        await relay.open()
        await asyncio.to_thread(contender.prepare, api)
        async with new_site(api, KEYS if contender.shares_keys else [LOCK]) as site:
            if is_relayed:
                text = plane.kubeconfig.read_text().replace(plane.url, relay.url)
                site.kubeconfig, site.etcd_url = site.folder / "kubeconfig", relay.url
                site.kubeconfig.write_text(text)
            yield site, relay


def _goal(results: Results, event: str, name: str) -> float | None:
    if name not in (CLAIMS, OWNS):
        return None
    if event in (NOTED_CRASH, CRASH) and (earlier := results.gaps.get((event, EARLIER))):
        return max(earlier) + POLL  # The figures of `owns()` are no more exact than this.
    return GOALS[event] and GOALS[event][name == OWNS]


def _rows(results: Results, names: Sequence[str]) -> list[Row]:
    rows = []
    for event, name in ((event, name) for event in GOALS for name in names):
        gaps, remarks = results.gaps.get((event, name)), sorted(results.remarks[event, name])
        if not gaps:
            continue
        spread = [f"shortest of {len(gaps)}: {min(gaps):.2f} s"] if len(gaps) > 1 else []
        result = "; ".join([f"{max(gaps):.2f} s", *spread, *remarks])
        if (goal := _goal(results, event, name)) is None:
            rows.append(Row(f"{event}: {name}", result))
        else:
            met = max(gaps) <= goal and "did not settle" not in remarks
            rows.append(Row(f"{event}: {name}", result, f"{goal:.4g} s", met))
    for name in names:
        count, title = results.overlaps[name], f"A key had two owners: {name}"
        is_ours = name in (CLAIMS, OWNS)
        rows.append(Row(title, f"{count} times", *(("0", not count) if is_ours else ())))
    delays = f"{quantiles(results.delays, n=100)[-1]:.3f} s; longest {max(results.delays):.3f} s"
    rows += [
        Row("A token did not rise", f"{results.bad_tokens} times", "0", not results.bad_tokens),
        Row("Load: the delay of a timer, 99th percentile", delays),
        Row("Load: the cores were busy", f"{results.busy_percent:.0f}% of the time"),
    ]
    if results.overlaps[CLAIMS] or results.overlaps[OWNS] or results.bad_tokens:
        raise AssertionError("\n".join(["ownership was not safe:", *map(str, rows)]))
    return rows
