"""1,000 members that renew every 10 s, watched by one `run`."""

import asyncio
import time
from typing import Any

import aiohttp

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.api import AdminApi
from tests.support.instance import Instance
from tests.support.leases import seconds_ago

MEMBERS = 1000
INTERVAL = 10
WINDOW = 60  # Holds one LIST.


def measure(plane: ControlPlane) -> list[Row]:
    with rig.namespace(plane) as (api, launcher):
        leases = rig.seed(api, MEMBERS)
        instance = launcher.start(renew_interval=INTERVAL, lease_duration="1h").wait_ready()
        time.sleep(2)
        ours, server = asyncio.run(_watch(api, leases, instance))
        api.call("DELETE", api.leases_path)
    return [
        Row(f"CPU of run, {MEMBERS:,} members", f"{ours:.1%} of a core", "15%", ours < 0.15),
        Row("CPU of the apiserver and etcd meanwhile", f"{server:.1%} of a core"),
    ]


async def _watch(api: AdminApi, leases: list[Any], instance: Instance) -> tuple[float, float]:
    pids = (instance.pid, api.plane.apiserver_pid, api.plane.etcd_pid)

    def cpu_seconds() -> list[float]:
        return [rig.cpu_seconds(pid) for pid in pids]

    async def renew(session: aiohttp.ClientSession, lease: Any, first_at: float) -> None:
        for beat in range(WINDOW // INTERVAL):
            await asyncio.sleep(first_at + beat * INTERVAL - time.monotonic())
            lease["spec"]["renewTime"] = seconds_ago(0)
            del lease["metadata"]["managedFields"]
            path = f"{api.leases_path}/{lease['metadata']['name']}"
            async with session.put(path, json=lease) as reply:
                lease = await reply.json()

    async def scrape() -> None:
        for _ in range(WINDOW // 15):
            assert await asyncio.to_thread(instance.metric, "leases", state="live") == MEMBERS + 1
            await asyncio.sleep(15)

    async with rig.bare_session(api.plane) as session:
        began, before = time.monotonic(), cpu_seconds()
        spacing = INTERVAL / MEMBERS
        renewals = (renew(session, lease, began + n * spacing) for n, lease in enumerate(leases))
        await asyncio.gather(scrape(), *renewals)
        elapsed, after = time.monotonic() - began, cpu_seconds()
    ours, *servers = ((end - start) / elapsed for start, end in zip(before, after, strict=True))
    return ours, sum(servers)
