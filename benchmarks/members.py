"""1,000 members that renew every 10 s, watched by one `run`."""

import asyncio
import time
from typing import Any

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.api import AdminApi
from tests.support.instance import Instance

MEMBERS = 1000
INTERVAL = 10
WINDOW = 60  # Holds one LIST.


def measure(plane: ControlPlane) -> list[Row]:
    (ours,), server = watch_with(plane, [()])
    return [
        Row(f"CPU of run, {MEMBERS:,} members", f"{ours:.1%} of a core", "6%", ours < 0.06),
        Row("CPU of the apiserver and etcd meanwhile", f"{server:.1%} of a core"),
    ]


def watch_with(plane: ControlPlane, prefixes: list[rig.Prefix]) -> tuple[list[float], float]:
    """The share of a core that each `run` uses, all at the same time, and that of the servers."""
    with rig.namespace(plane) as (api, launcher):
        leases = rig.seed(api, MEMBERS)
        timings = {"renew_interval": INTERVAL, "lease_duration": "1h"}
        instances = [launcher.start(prefix=prefix, **timings).wait_ready() for prefix in prefixes]
        time.sleep(2)
        *ours, apiserver, etcd = asyncio.run(_watch(api, leases, instances))
        api.call("DELETE", api.leases_path)
    return ours, apiserver + etcd


async def _watch(api: AdminApi, leases: list[Any], instances: list[Instance]) -> list[float]:
    pids = (*(each.pid for each in instances), api.plane.apiserver_pid, api.plane.etcd_pid)

    def cpu_seconds() -> list[float]:
        return [rig.cpu_seconds(pid) for pid in pids]

    async def scrape(instance: Instance) -> None:
        for _ in range(WINDOW // 15):
            live = await asyncio.to_thread(instance.metric, "leases", state="live")
            assert live == MEMBERS + len(instances)
            await asyncio.sleep(15)

    async with rig.bare_session(api.plane) as session:
        began, before = time.monotonic(), cpu_seconds()
        await asyncio.gather(
            *map(scrape, instances), rig.keep_renewing(session, leases, INTERVAL, WINDOW)
        )
        elapsed, after = time.monotonic() - began, cpu_seconds()
    return [(end - start) / elapsed for start, end in zip(before, after, strict=True)]
