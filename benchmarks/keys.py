"""Keys in a large group: how soon a join settles, what a member reads, and the speed of `owns()`.

All members are real, and have the default interval. ONLY=joins or ONLY=calls runs one half.
"""

import asyncio
import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median

import psutil

from benchmarks import rig
from benchmarks.contenders import INTERVAL, Contender, Process, Site, new_site, until
from benchmarks.ledger import final_owners
from benchmarks.rig import Row
from benchmarks.worker import GROUP, key_names
from lease_identity.local import ControlPlane
from tests.support.audit import AuditEvent
from tests.support.plane import audited_plane
from tests.support.releases import RELEASED, install_release

MEMBERS = [f"member-{number}" for number in range(100)]  # Each is a user in the audit log.
READERS = [f"reader-{number}" for number in range(5)]
KEYS = key_names(10_000)
PER_PROCESS = 10
JOINS = 3
COUNTED_SECONDS = 18 * INTERVAL  # Three times the period of a reader's LISTs.
SIZES = (1, 20, 100)
ROUNDS = 15
SPREAD_MEMBERS, SPREAD_KEYS = 20, 100_000
PATIENCE = 30 * INTERVAL


def measure(_: ControlPlane) -> list[Row]:
    halves = {"joins": _joins, "calls": _calls}
    if (only := os.environ.get("ONLY")) and only not in halves:
        sys.exit(f"ONLY: there is no {only}; choose from {', '.join(halves)}")
    users = {name: ["system:masters"] for name in MEMBERS + READERS}
    with audited_plane(users=users) as plane:  # Its log has the reads too.
        chosen = [halves[only]] if only else halves.values()
        return [row for half in chosen for row in asyncio.run(half(plane))]


async def _start(contender: Contender, site: Site, users: Sequence[str]) -> list[Process]:
    kubeconfigs = [*map(site.api.plane.kubeconfig_for_user, users)]
    processes = []
    for first in range(0, len(users), PER_PROCESS):
        await asyncio.sleep(INTERVAL if first else 0)  # The group grows in steps.
        process = await Process(contender, site, *kubeconfigs[first : first + PER_PROCESS]).load()
        # In a cluster, the threads of the members take no CPU from the apiserver.
        psutil.Process(process.pid).nice(psutil.Process().nice() + 10)
        processes.append(await process.begin())
        if contender.kind != "readers":
            await _wait_for_members(process)
    return processes


async def _wait_for_members(process: Process) -> None:
    is_up = await until(lambda: len(process.members) == len(process.kubeconfigs), 6 * INTERVAL)
    assert is_up, f"its members did not start:\n{process.log.read_text()}"


async def _joins(plane: ControlPlane) -> list[Row]:
    claims = Contender("claims", "claims")
    with rig.namespace(plane) as (api, _):
        async with new_site(api, KEYS) as site:
            await _start(Contender("readers", "readers"), site, READERS)
            crowd = await _start(claims, site, MEMBERS[:PER_PROCESS])
            await _settle(site, crowd)
            crowd += await _start(claims, site, MEMBERS[PER_PROCESS:-1])
            without = await _settle(site, crowd)
            await asyncio.sleep(INTERVAL / 2)
            quiet_cost = await _cpu_in_an_interval(crowd)

            counted_from, seconds, gaps, costs, reads = time.time(), [], [], [], []
            for _round in range(JOINS):
                since, earlier = time.monotonic(), len(api.audit())
                newcomer = await _start(claims, site, MEMBERS[-1:])
                # The hashes and the audit log come later, so that they take no CPU from the join.
                await asyncio.sleep(1.8 * INTERVAL)
                costs.append(await _cpu_in_an_interval(crowd))
                await _settle(site, crowd + newcomer)
                events = api.audit()[earlier:]
                seconds.append(site.ledger.last_start() - _entered_at(events, MEMBERS[-1]))
                gaps.append(site.ledger.longest_gap(since, time.monotonic()))
                reads.append(sum(each.verb == "get" and each.user in MEMBERS for each in events))
                print(f"a join settled in {seconds[-1]:.2f} s", file=sys.stderr)
                await newcomer[0].stop()
                assert await until(lambda: site.ledger.is_served_by(without), PATIENCE, 1)
                await asyncio.sleep(INTERVAL / 2)
            await asyncio.sleep(counted_from + COUNTED_SECONDS - time.time())
            assert not site.ledger.overlaps() and not site.ledger.bad_tokens()
            events = [e for e in api.audit() if e.received.timestamp() - counted_from >= 0]

    events = [e for e in events if e.received.timestamp() - counted_from < COUNTED_SECONDS]
    lists, reader_lists = (_counts(events, "list", users) for users in (MEMBERS[:-1], READERS))
    gets, reader_gets = (_counts(events, "get", users) for users in (MEMBERS[:-1], READERS))
    return [
        Row(
            f"A join settles, {len(MEMBERS)} members and {len(KEYS):,} keys",
            _longest(seconds),
            "2 s",
            max(seconds) <= 2,
        ),
        Row("The longest time without an owner, in those joins", _longest(gaps)),
        Row("CPU of all members, in a quiet interval", f"{quiet_cost:.1f} s"),
        Row("The same, in the interval of a join", f"{median(costs):.1f} s"),
        Row("GETs of all members, for one join", f"{median(reads):.0f}"),
        Row(
            f"LISTs of a member in {COUNTED_SECONDS} s",
            _per_user(lists),
            f"a reader: {_per_user(reader_lists)}",
            max(lists) <= max(reader_lists),
        ),
        Row(f"GETs of a member, with {JOINS} joins and {JOINS} exits", _per_user(gets)),
        Row("GETs of a reader", _per_user(reader_gets)),
    ]


async def _settle(site: Site, processes: Sequence[Process]) -> dict[str, str]:
    """Wait until each key is served by its final owner, and return those owners."""
    await until(site.ledger.is_served, PATIENCE, 1)
    owners = final_owners(KEYS, [name for each in processes for name in each.members])
    assert await until(lambda: site.ledger.is_served_by(owners), PATIENCE, 1), "it did not settle"
    return owners


def _entered_at(events: Sequence[AuditEvent], user: str) -> float:
    """When the apiserver received this user's first write of the roster, on the monotonic clock."""
    wanted = (user, "update", f"{GROUP}.owners")
    write = next(each for each in events if (each.user, each.verb, each.name) == wanted)
    return write.received.timestamp() - time.time() + time.monotonic()


async def _cpu_in_an_interval(processes: Sequence[Process]) -> float:
    before = sum(rig.cpu_seconds(each.pid) for each in processes)
    await asyncio.sleep(INTERVAL)
    return sum(rig.cpu_seconds(each.pid) for each in processes) - before


def _counts(events: Sequence[AuditEvent], verb: str, users: Sequence[str]) -> list[int]:
    counts = Counter(each.user for each in events if each.verb == verb)
    return [counts[user] for user in users]


def _per_user(counts: Sequence[int]) -> str:
    return f"{mean(counts):.1f}, at most {max(counts)}"


def _longest(seconds: Sequence[float]) -> str:
    return f"{max(seconds):.2f} s; shortest of {len(seconds)}: {min(seconds):.2f} s"


async def _calls(plane: ControlPlane) -> list[Row]:
    """Each release has its own group. The member that is timed is alone in its process."""
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        install_release(RELEASED, folder, "--compile-bytecode")
        groups = []
        for python in (Path(sys.executable), folder / ".venv/bin/python"):
            api, _ = stack.enter_context(rig.namespace(plane))
            site = await stack.enter_async_context(new_site(api, KEYS))
            groups.append((Contender("answers", "answers", python), site))

        rows, sites = [], [site for _, site in groups]
        for before, size in zip((0, *SIZES), SIZES, strict=False):
            for contender, site in groups:
                await _start(contender, site, MEMBERS[before:size])
            await asyncio.gather(*map(_wait_until_shared, sites))
            rows += await _time_calls([site.processes[0] for site in sites], size)
            if size == SPREAD_MEMBERS:
                shares = await _shares(sites[0], SPREAD_KEYS)
                assert sum(shares) == SPREAD_KEYS
                largest = max(shares) * size / SPREAD_KEYS
                title = f"The largest share of {SPREAD_KEYS:,} keys, {size} members"
                rows.append(Row(title, f"{largest:.3f}x", "1.1x", largest <= 1.1))
        return rows


async def _shares(site: Site, count: int) -> list[int]:
    return [share for each in site.processes for share in await each.ask(f"shares {count}")]


async def _wait_until_shared(site: Site) -> None:
    count = 2000  # Enough for each member to get some.
    async with asyncio.timeout(PATIENCE):
        while not all(shares := await _shares(site, count)) or sum(shares) != count:
            await asyncio.sleep(INTERVAL)


async def _time_calls(pair: Sequence[Process], size: int) -> list[Row]:
    """The present code and 0.2 take turns. Each round has new keys, so no cache can help."""
    times: dict[Process, list] = {each: [] for each in pair}
    for number in range(ROUNDS):
        for each in pair if number % 2 else reversed(pair):
            times[each].append(await each.ask(f"seconds {size}-{number}"))
    rows = []
    for column, kind in enumerate(["an owned key", "another's key"][:size]):
        now, before = ([each[column] * 1e6 for each in rounds] for rounds in times.values())
        ratio = median(ours / theirs for ours, theirs in zip(now, before, strict=True))
        result = f"{median(now):.2f} µs: {ratio:.0%} of 0.2's {median(before):.2f} µs"
        rows.append(Row(f"owns() of {kind}, group of {size}", result, "100%", ratio <= 1))
    return rows
