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
    starts, idles = zip(*(_idle(plane) for _ in range(ROUNDS)), strict=True)
    start, idle = median(starts), median(idles)
    hold = _idle(plane, "hold", listen=None)[1]
    hold_grpc = _idle(plane, "hold", listen=None, grpc_listen="127.0.0.1:0")[1]
    small, large = (_median([_loaded(plane, n) for _ in range(ROUNDS)]) for n in (1000, 10_000))
    small_time, large_time = small.sync + small.collect, large.sync + large.collect
    time_growth = large_time / small_time
    return [
        Row(
            "Latest heartbeat, 10,000 Leases",
            f"{large.lateness:.2f} s late",
            "0.5 s",
            large.lateness < 0.5,
        ),
        Row("Memory of run, idle", f"{idle:.0f} MB", "80 MB", idle <= 80),
        Row(
            "Memory of run, peak with 10,000",
            f"{large.peak_mb:.0f} MB",
            "130 MB",
            large.peak_mb <= 130,
        ),
        Row(
            "Memory of hold; with gRPC",
            f"{hold:.0f} MB; {hold_grpc:.0f} MB",
            "65; 80",
            hold < 65 and hold_grpc < 80,
        ),
        Row(
            "/metrics, 10,000 Leases",
            f"{large.scrape * 1000:.0f} ms",
            "50 ms",
            large.scrape <= 0.05,
        ),
        Row("Process start to first Lease", f"{start:.2f} s", "1 s", start <= 1),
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


def _idle(plane: ControlPlane, command: str = "run", **flags: object) -> tuple[float, float]:
    """Seconds to the first Lease, and the memory once all is loaded."""
    with rig.namespace(plane) as (api, launcher):
        started = datetime.now(UTC)
        instance = launcher.start(command, **flags)
        time.sleep(3)
        (creation,) = rig.audited(api, "create")
        return (creation.received - started).total_seconds(), rig.memory_mb(instance)


def _loaded(plane: ControlPlane, count: int) -> Sample:
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, count, age=rig.LONG_AGO)
        began = time.perf_counter()
        with contextlib.redirect_stdout(None):  # The launcher echoes all that a command prints.
            table = launcher.run("status").stdout
        status = time.perf_counter() - began
        assert table.count("expired") >= count

        instance = launcher.start(renew_interval=INTERVAL).wait_listening()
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
