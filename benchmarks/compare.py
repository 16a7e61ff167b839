"""The present code beside an earlier release: BASELINE=COMMIT, or else the first release.

The speed of a shared machine drifts, so the two take turns, and each ratio is from one round.
"""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks import deletion, members, rig, scale
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.releases import RELEASED, install_release

ROUNDS = 5


def measure(plane: ControlPlane) -> list[Row]:
    commit = os.environ.get("BASELINE") or RELEASED
    with tempfile.TemporaryDirectory() as folder:
        earlier = install_release(commit, Path(folder), "--compile-bytecode")

        def in_turns(cost: Callable[[rig.Prefix], tuple[float, ...]], rounds: int = ROUNDS) -> list:
            """For each value that `cost` returns: (earlier, present) for each round."""
            pairs = []
            for number in range(rounds):
                order = [earlier, ()] if number % 2 else [(), earlier]
                costs = [cost(prefix) for prefix in order]
                pairs.append(zip(*(costs if number % 2 else costs[::-1]), strict=True))
            return list(zip(*pairs, strict=True))

        def deleting(prefix: rig.Prefix) -> tuple[float, float]:
            rate = deletion.run_rate(plane, 1, prefix)[0]
            return rate, 100 * rate / deletion.bare_rate(plane)

        hold = in_turns(lambda prefix: scale.idle_cost(plane, "hold", listen=None, prefix=prefix))
        listening = in_turns(lambda prefix: scale.idle_cost(plane, "hold", prefix=prefix), 1)
        run = in_turns(lambda prefix: scale.idle_cost(plane, prefix=prefix))
        status = in_turns(lambda prefix: (scale.status_seconds(plane, prefix),))
        watching, _ = members.watch_with(plane, [earlier, ()])
        rates = in_turns(deleting)
        racing = in_turns(lambda prefix: deletion.run_rate(plane, 3, prefix), 3)
        loaded = in_turns(lambda prefix: (scale.loaded_cost(plane, 10_000, prefix).peak_mb,), 1)

    measures = {
        "CPU of run, 1,000 members (% of a core)": [[100 * each for each in watching]],
        "Memory of hold (MB)": hold[1],
        "Memory of hold --listen (MB)": listening[1],
        "hold: start to first Lease (s)": hold[0],
        "run: start to first Lease (s)": run[0],
        "status, 3 Leases (s)": status[0],
        "Deleting 2,000 Leases (per s)": rates[0],
        "The same (% of a bare loop)": rates[1],
        "DELETEs per Lease, 3 collectors": racing[1],
        "Memory of run, idle (MB)": run[1],
        "Memory of run, peak with 10,000 (MB)": loaded[0],
    }
    return [_row(title, commit, pairs) for title, pairs in measures.items()]


def _row(title: str, commit: str, pairs: list[tuple[float, float]]) -> Row:
    earlier, present = map(median, zip(*pairs, strict=True))
    ratios = [now / before for before, now in pairs]
    spread = f" ({min(ratios):.0%} to {max(ratios):.0%})" if len(ratios) > 1 else ""
    return Row(title, f"{present:.4g}: {median(ratios):.0%} of {commit}'s {earlier:.4g}{spread}")
