"""One `run` that syncs and then collects 1,000 and 10,000 Leases; and one with none."""

import contextlib
import time
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from statistics import median

from benchmarks import rig
from benchmarks.deletion import ROUNDS, wait_for_at_most
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.launcher import Launcher
from tests.support.waiting import wait_until

INTERVAL = 1


@dataclass
class Sample:
    status: float
    sync: float
    scrape: float
    collect: float
    lateness: float
    peak_mb: float


def measure(plane: ControlPlane) -> list[Row]:
    starts, idles = zip(*(idle_cost(plane) for _ in range(ROUNDS)), strict=True)
    start, idle = median(starts), median(idles)
    hold_starts, holds = zip(
        *(idle_cost(plane, "hold", listen=None) for _ in range(ROUNDS)), strict=True
    )
    hold_start, hold = median(hold_starts), median(holds)
    hold_http = idle_cost(plane, "hold")[1]
    small_status = median(status_seconds(plane) for _ in range(ROUNDS))
    hold_grpc = idle_cost(plane, "hold", listen=None, grpc_listen="127.0.0.1:0")[1]
    small, large = (_median([loaded_cost(plane, n) for _ in range(ROUNDS)]) for n in (1000, 10_000))
    small_time, large_time = small.sync + small.collect, large.sync + large.collect
    time_growth = large_time / small_time
    return [
        Row(
            "Latest heartbeat, 10,000 Leases",
            f"{large.lateness:.2f} s late",
            "0.5 s",
            large.lateness < 0.5,
        ),
        Row("Memory of run, idle", f"{idle:.0f} MB", "68 MB", idle <= 68),
        Row(
            "Memory of run, peak with 10,000",
            f"{large.peak_mb:.0f} MB",
            "89 MB",
            large.peak_mb <= 89,
        ),
        Row(
            "Memory of hold: plain; --listen; --grpc-listen",
            f"{hold:.0f} MB; {hold_http:.0f} MB; {hold_grpc:.0f} MB",
            "43; 47; 80",
            hold <= 43 and hold_http <= 47 and hold_grpc < 80,
        ),
        Row(
            "/metrics, 10,000 Leases",
            f"{large.scrape * 1000:.0f} ms",
            "50 ms",
            large.scrape <= 0.05,
        ),
        Row("run: start to first Lease", f"{start:.2f} s", "1 s", start <= 1),
        Row("hold: start to first Lease", f"{hold_start:.2f} s"),
        Row("status, 3 Leases", f"{small_status:.2f} s"),
        Row("status, 10,000 Leases", f"{large.status:.2f} s", "3 s", large.status <= 3),
        Row(
            "Time to sync and collect, 1,000 to 10,000",
            f"{time_growth:.1f}x ({small_time:.1f} s, {large_time:.1f} s)",
            "10x",
            time_growth <= 10,
        ),
        Row(
            "Memory over idle, 1,000 to 10,000",
            f"{small.peak_mb - idle:.1f} MB, {large.peak_mb - idle:.1f} MB",
            "10x",
            large.peak_mb - idle <= 10 * (small.peak_mb - idle),
        ),
    ]


def idle_cost(plane: ControlPlane, command: str = "run", **flags: object) -> tuple[float, float]:
    """Seconds to the first Lease, and the memory once all is loaded."""
    with rig.namespace(plane) as (api, launcher):
        started = datetime.now(UTC)
        instance = launcher.start(command, **flags)
        time.sleep(3)
        (creation,) = rig.audited(api, "create")
        return (creation.received - started).total_seconds(), rig.memory_mb(instance)


def status_seconds(plane: ControlPlane, prefix: rig.Prefix = ()) -> float:
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, 3)
        return _time_status(launcher, prefix, 3)


def _time_status(launcher: Launcher, prefix: rig.Prefix, count: int) -> float:
    began = time.perf_counter()
    with contextlib.redirect_stdout(None):  # The launcher echoes all that a command prints.
        table = launcher.run("status", prefix=prefix).stdout
    seconds = time.perf_counter() - began
    assert table.count("node-") == count
    return seconds


def loaded_cost(plane: ControlPlane, count: int, prefix: rig.Prefix = ()) -> Sample:
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, count, age=rig.LONG_AGO)
        status = _time_status(launcher, prefix, count)

        instance = launcher.start(renew_interval=INTERVAL, prefix=prefix).wait_listening()
        began = time.perf_counter()
        instance.wait_ready()
        sync = time.perf_counter() - began
        wait_until(lambda: instance.metric("leases", state="expired") == count)
        scrapes = []
        for _ in range(10):
            began = time.perf_counter()
            instance.get("/metrics")
            scrapes.append(time.perf_counter() - began)
            time.sleep(0.2)

        wait_for_at_most(api, 1, after=3)
        collect = rig.span_seconds(rig.audited(api, "delete"))
        writes = rig.audited(api, "create") + rig.audited(api, "update")
        peak = rig.memory_mb(instance, "VmHWM")
        return Sample(status, sync, median(scrapes), collect, _lateness(writes), peak)


def _lateness(writes: list[rig.AuditEvent]) -> float:
    """How far the latest write was behind a fixed schedule, jitter and missed beats included."""
    offsets = [write.received.timestamp() - n * INTERVAL for n, write in enumerate(writes)]
    return max(offsets) - min(offsets)


def _median(samples: list[Sample]) -> Sample:
    return Sample(*map(median, zip(*map(astuple, samples), strict=True)))
