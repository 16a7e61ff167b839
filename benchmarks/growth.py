"""What makes collecting 10,000 Leases take more, or less, than ten times as long as 1,000.

One sweep of 1,000 is over in about a second, which is too short to time on a shared machine. So
each round sets ten of them against one of 10,000, for `run` and for the bare loop in turn.
"""

from statistics import median
from typing import NamedTuple

from benchmarks import rig
from benchmarks.deletion import ROUNDS, bare_rate, wait_for_at_most
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.waiting import wait_until

SMALL, LARGE = 1000, 10_000
FACTOR = LARGE // SMALL


class Cost(NamedTuple):
    elapsed: float
    cpu: float
    bare: float


def measure(plane: ControlPlane) -> list[Row]:
    titles = ("Time to collect", "CPU of run meanwhile", "Time of the bare loop")
    rounds = [_growth(plane) for _ in range(ROUNDS)]
    return [
        Row(
            f"{title}, {SMALL:,} to {LARGE:,}",
            f"{median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
        )
        for title, ratios in zip(titles, zip(*rounds, strict=True), strict=True)
    ]


def _growth(plane: ControlPlane) -> list[float]:
    # The large sweep stands in the middle, so that a drift of the machine's speed cancels out.
    costs = [_cost(plane, LARGE if n == FACTOR // 2 else SMALL) for n in range(FACTOR + 1)]
    large = costs.pop(FACTOR // 2)
    return [FACTOR * one / sum(many) for one, *many in zip(large, *costs, strict=True)]


def _cost(plane: ControlPlane, count: int) -> Cost:
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, count, age=rig.LONG_AGO)
        instance = launcher.start(renew_interval="1s").wait_ready()
        wait_until(lambda: (instance.metric("renewals_total", result="success") or 0) >= 5)
        cpu_before = rig.cpu_seconds(instance.pid)  # It has synced, and nothing is due yet.
        assert not instance.metric("gc_deletions_total", result="deleted")
        wait_for_at_most(api, 1, after=3)
        cpu = rig.cpu_seconds(instance.pid) - cpu_before
        elapsed = rig.span_seconds(rig.audited(api, "delete"))
    return Cost(elapsed, cpu, count / bare_rate(plane, count))
