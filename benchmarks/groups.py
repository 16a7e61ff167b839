"""`run -A` with 5,000 Leases and pods in 500 groups, and with ten times as many."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median
from threading import Barrier
from typing import Any, NamedTuple

import psutil

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.api import AdminApi
from tests.support.instance import Instance
from tests.support.launcher import Launcher
from tests.support.pods import (
    GROUP_LABEL,
    container_status,
    owned_by,
    pod_document,
    running,
    whole_second,
)
from tests.support.waiting import wait_until
from tests.support.workloads import workload_document

NAMESPACES, GROUPS_IN_NAMESPACE, MEMBERS = 50, 10, 10
# Two cores cannot take 5,000 renewals every 10 s. Fewer renewals make fixed costs weigh more.
INTERVAL, WINDOW, SCRAPE_PERIOD = 60, 120, 30
AS_SHIPPED = {"pods": True, "events": True, "lease_duration": "1h"}


class Size(NamedTuple):
    status: float
    sync: float
    pods_known: float
    scrape: float
    mean_scrape: float  # The median leaves out the few that include a full garbage collection.
    peak_mb: float
    sockets: int


def measure(_: ControlPlane) -> list[Row]:
    """Each part needs a whole cluster, so it starts its own control plane."""
    empty, small, large = (size_cost(namespaces) for namespaces in (0, NAMESPACES, 10 * NAMESPACES))
    together = Barrier(2)
    with ThreadPoolExecutor() as pool:
        many, one = pool.map(lambda spread: renewal_cost(spread, together), (True, False))
    growths = {
        "status -A": (large.status / small.status, f"{large.status:.1f} s"),
        "start until ready": (large.sync / small.sync, f"{small.sync:.1f} s, {large.sync:.1f} s"),
        "start until the pods are known": (
            large.pods_known / small.pods_known,
            f"{small.pods_known:.1f} s, {large.pods_known:.1f} s",
        ),
        "/metrics": (large.scrape / small.scrape, f"{large.scrape * 1000:.0f} ms"),
        "/metrics, mean": (
            large.mean_scrape / small.mean_scrape,
            f"{small.mean_scrape * 1000:.0f} ms, {large.mean_scrape * 1000:.0f} ms",
        ),
        "memory over idle": (
            (large.peak_mb - empty.peak_mb) / (small.peak_mb - empty.peak_mb),
            f"idle {empty.peak_mb:.0f} MB, {large.peak_mb:.0f} MB",
        ),
    }
    return [
        Row("500 groups: /metrics", f"{small.scrape * 1000:.0f} ms", "200 ms", small.scrape <= 0.2),
        Row("500 groups: peak memory", f"{small.peak_mb:.0f} MB", "130 MB", small.peak_mb <= 130),
        Row("500 groups: most sockets", str(small.sockets), "40", small.sockets <= 40),
        Row("500 groups: status -A", f"{small.status:.2f} s", "4 s", small.status <= 4),
        Row(
            "CPU per renewal: 500 groups, one group",
            f"{many / one:.2f}x ({many * 1000:.2f} ms, {one * 1000:.2f} ms)",
            "1.2x",
            many / one <= 1.2,
        ),
        *(
            Row(f"Ten times as many: {name}", f"{ratio:.1f}x ({values})", "10x", ratio <= 10)
            for name, (ratio, values) in growths.items()
        ),
    ]


def populate(
    home: AdminApi,
    namespaces: int,
    groups: int,
    members: int,
    interval: str,
    *,
    with_pods: bool = False,
) -> list[Any]:
    leases, annotations = [], {"lease-identity/renew-interval": interval}
    for number in range(namespaces):
        api = home.in_namespace(f"team-{number}")
        api.create_namespace()
        path, names = f"/apis/apps/v1/namespaces/{api.namespace}/deployments", range(groups)
        bodies = (workload_document(f"group-{each}", members) for each in names)
        rig.send_all(api.plane, (("POST", path, body) for body in bodies))
        pods = run_pods(api, groups * members, groups) if with_pods else ()
        leases += rig.seed(api, groups * members, annotations, groups=groups, pods=pods)
    return leases


def run_pods(api: AdminApi, count: int, groups: int) -> list[Any]:
    """Ready pods with a server and a sidecar, as a kubelet reports them. Each is about 5 kB."""
    path, now = f"/api/v1/namespaces/{api.namespace}/pods", time.time()
    account = {"metadata": {"name": "default"}}
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/serviceaccounts", account)

    def document(number: int) -> dict[str, Any]:
        group = f"group-{number % groups}"
        metadata = {"labels": {GROUP_LABEL: group}, **owned_by("ReplicaSet", f"{group}-5d8f7c9b64")}
        containers = ("server", "registry.example.com/server:1.4"), ("identity", "identity:0.3")
        return pod_document(
            f"{group}-5d8f7c9b64-{number}",
            None,
            containers,
            namespace=api.namespace,
            uid=None,
            **metadata,
        )

    kinds = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
    status = {
        "phase": "Running",
        "podIPs": [{"ip": "10.0.0.5"}],
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": whole_second(now)}
            for kind in kinds
        ],
        "containerStatuses": [
            container_status(name, running(now), ready=True) for name in ("server", "identity")
        ],
    }
    pods = rig.send_all(api.plane, (("POST", path, document(each)) for each in range(count)))
    reports = (
        ("PUT", f"{path}/{pod['metadata']['name']}/status", pod | {"status": status})
        for pod in pods
    )
    return [pod["metadata"] for pod in rig.send_all(api.plane, reports)]


def size_cost(namespaces: int) -> Size:
    """The members renew too rarely to do so while this runs."""
    count = namespaces * GROUPS_IN_NAMESPACE * MEMBERS
    with rig.new_plane() as plane, rig.namespace(plane) as (api, launcher):
        populate(api, namespaces, GROUPS_IN_NAMESPACE, MEMBERS, "10m", with_pods=True)

        return cost_of(api, launcher, count)


def cost_of(api: AdminApi, launcher: Launcher, count: int) -> Size:
    def status() -> None:
        with contextlib.redirect_stdout(None):
            result = launcher.run("status", "-A", namespace=None, renew_interval=None, timeout=300)
        assert (result.returncode, f"{count} live" in result.stdout) == (0, True)
        assert "missing" not in result.stdout + result.stderr

    status_seconds = median(_seconds(status) for _ in range(3))
    instance = launcher.start("run", "-A", renew_interval=None, **AS_SHIPPED)
    sync = _seconds(lambda: instance.wait_ready(120))
    pods_known = sync + _seconds(lambda: _wait_for_pods(instance))
    wait_until(lambda: _live(instance) == count + 1, 120)
    scrapes = [_seconds(lambda: instance.get("/metrics")) for _ in range(30)]

    # Collecting opens the most sockets. The wait for it also covers a second LIST.
    ours = {"lease-identity/renew-interval": "10s"}
    rig.seed(api, 200, ours, group="old", age=rig.LONG_AGO)
    process, sockets = psutil.Process(instance.pid), 0
    while api.lease_names("old"):
        sockets = max(sockets, len(process.net_connections("inet")))
        time.sleep(0.2)
    sockets = max(sockets, len(process.net_connections("inet")))
    peak = rig.memory_mb(instance, "VmHWM")
    return Size(status_seconds, sync, pods_known, median(scrapes), mean(scrapes), peak, sockets)


def renewal_cost(spread: bool, together: Barrier) -> float:
    """CPU seconds of `run` for each renewal. Both kinds run at once, on two control planes."""
    count = NAMESPACES * GROUPS_IN_NAMESPACE * MEMBERS
    flags = {"renew_interval": INTERVAL, "expected": "auto", **AS_SHIPPED}
    with rig.new_plane() as plane, rig.namespace(plane) as (api, launcher):
        if spread:
            leases = populate(api, NAMESPACES, GROUPS_IN_NAMESPACE, MEMBERS, f"{INTERVAL}s")
            instance = launcher.start("run", "-A", **flags)
        else:
            leases = populate(api, 1, 1, count, f"{INTERVAL}s")
            instance = launcher.start("run", namespace="team-0", watch_group="group-0", **flags)
        instance.wait_ready(60)
        wait_until(lambda: _live(instance) == count + 1, 60)
        together.wait(120)
        before = rig.cpu_seconds(instance.pid)
        asyncio.run(_renew(plane, leases, instance))
        seconds = rig.cpu_seconds(instance.pid) - before
        assert _live(instance) == count + 1
        return seconds / (count * WINDOW / INTERVAL)


async def _renew(plane: ControlPlane, leases: list[Any], instance: Instance) -> None:
    async def scrape() -> None:
        for _ in range(WINDOW // SCRAPE_PERIOD):
            await asyncio.to_thread(instance.get, "/metrics")
            await asyncio.sleep(SCRAPE_PERIOD - 1)

    leases = sorted(leases, key=lambda lease: lease["metadata"]["uid"])  # A random order.
    async with rig.bare_session(plane) as session:
        await asyncio.gather(scrape(), rig.keep_renewing(session, leases, INTERVAL, WINDOW))


def _wait_for_pods(instance: Instance) -> None:
    """It asks rarely, because each scrape takes time from the instance."""
    ends_at = time.monotonic() + 600
    while "missing_pods{" not in (text := instance.get("/metrics", 60)[1]):
        assert time.monotonic() < ends_at
        time.sleep(max(0.2, len(text) / 1e6))


def _live(instance: Instance) -> float:
    lines = instance.get("/metrics")[1].splitlines()
    return sum(float(line.split()[-1]) for line in lines if 'state="live"' in line)


def _seconds(work: Any) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
