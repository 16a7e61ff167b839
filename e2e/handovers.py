"""The installation of overlays/exec, and how long no command runs in a rolling restart.

    e2e/with-cluster .venv/bin/python -m e2e.handovers

prints the figure in docs/performance.md.
"""

import math
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from e2e import node
from e2e.installing import installed
from e2e.kubectl import names
from e2e.waiting import wait_for
from e2e.workload import Workload

ROLLOUTS = 10
schedulers = Workload("e2e-exec", "scheduler", "app.kubernetes.io/name=scheduler")

_FOLDER = "/run/e2e-exec"


class Run(NamedTuple):
    pod: str
    token: int
    start: float
    end: float = math.inf


def runs() -> list[Run]:
    """As the commands have recorded them, oldest first."""
    found: dict[tuple[str, str], Run] = {}
    for line in node.run("cat", f"{_FOLDER}/runs").splitlines():
        word, pod, token, moment = line.split()
        if word == "start":
            found[pod, token] = Run(pod, int(token), float(moment))
        else:
            found[pod, token] = found[pod, token]._replace(end=float(moment))
    return [*found.values()]


def gaps() -> list[float]:
    """From the end of each run to the start of the next. An overlap is negative."""
    return [later.start - earlier.end for earlier, later in pairwise(runs())]


def wait_until_settled() -> None:
    wait_for(schedulers.is_rolled_out, True)
    pods = names(schedulers.pods())
    wait_for(lambda: [each.pod in pods for each in runs() if each.end == math.inf], [True])


@contextmanager
def exec_installation() -> Iterator[None]:
    node.run("install", "-D", "--mode=666", "/dev/null", f"{_FOLDER}/runs")
    with installed("e2e/overlays/exec"):
        wait_until_settled()
        yield


def restart() -> None:
    schedulers.kubectl("rollout", "restart", "deployment/scheduler")
    wait_until_settled()


def main() -> None:
    with exec_installation():
        for _ in range(ROLLOUTS):
            restart()
        seconds = gaps()
    print(f"{len(seconds)} handovers in {ROLLOUTS} rollouts:", *(f"{v:.2f}" for v in seconds))
    print(f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
