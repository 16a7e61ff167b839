"""The installation of overlays/crashes, and how long a crash takes to show in the live count.

    e2e/with-cluster .venv/bin/python -m e2e.crashes

prints the figure in docs/performance.md.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e import node
from e2e.installing import installed
from e2e.kubectl import Object
from e2e.waiting import wait_for
from e2e.workload import Workload
from tests.support.instance import Instance
from tests.support.launcher import Launcher
from tests.support.waiting import wait_until

NAMESPACE = "e2e-crashes"
MEMBERS = 7
collectors = Workload(NAMESPACE)
servers = Workload(NAMESPACE, "checkout", "app.kubernetes.io/name=checkout")
workers = Workload(NAMESPACE, "workers", "app.kubernetes.io/name=workers")

_FLAGS = {"group": "checkout", "renew_interval": None}


class Reader:
    """`status` and `observe`, outside the cluster. They read only Leases."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self.observer: Instance = launcher.start("observe", **_FLAGS).wait_ready()

    def live(self) -> float | None:
        return self.observer.metric("leases", state="live")

    def table(self) -> str:
        return self._launcher.run("status", **_FLAGS).stdout

    def members_in(self, pod: Object) -> list[Object]:
        """Oldest first."""
        members = json.loads(self._launcher.run("status", output="json", **_FLAGS).stdout)[
            "members"
        ]
        ours = [each for each in members if each["pod"]["uid"] == pod["metadata"]["uid"]]
        return sorted(ours, key=lambda each: each["acquireTime"])


@contextmanager
def crash_installation() -> Iterator[Reader]:
    with (
        installed("e2e/overlays/crashes", collectors, servers, workers),
        tempfile.TemporaryDirectory() as folder,
    ):
        launcher = Launcher(Path(os.environ["KUBECONFIG"]), NAMESPACE, Path(folder))
        try:
            reader = Reader(launcher)
            wait_for(reader.live, MEMBERS)
            yield reader
        finally:
            launcher.kill_all()


def main() -> None:
    seconds = []
    with crash_installation() as reader:
        for pod in workers.pods():
            began_at = time.monotonic()
            node.kill_container(pod["status"]["containerStatuses"][0])
            wait_until(lambda: reader.live() == MEMBERS - 1)
            seconds.append(time.monotonic() - began_at)
            wait_for(reader.live, MEMBERS)
        print(reader.table())
    each = ", ".join(f"{one:.2f}" for one in seconds)
    print(f"from SIGKILL to a lower live count: median {statistics.median(seconds):.2f} s ({each})")


if __name__ == "__main__":
    main()
