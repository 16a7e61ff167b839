"""Checks that the live count does not drop while the pods are replaced."""

import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate

from e2e.workload import Workload


@contextmanager
def count_stays_at_least(least: int, workload: Workload) -> Iterator[None]:
    """Scrapes show what Prometheus would see. A watch shows what happens between the scrapes."""
    done = threading.Event()

    def scrape() -> list[list[float]]:
        rounds = []
        while not done.wait(0.3):
            # A pod that is starting or stopping exports no count. That is not a low count.
            rounds.append([count for count in workload.count("live") if count is not None])
        return rounds

    with _lease_events(workload.namespace, least) as events, ThreadPoolExecutor() as pool:
        scraping = pool.submit(scrape)
        try:
            yield
        finally:
            done.set()

    rounds = scraping.result()
    assert all(rounds), "no pod exported a count"
    assert min(map(min, rounds)) >= least
    assert "DELETED" in events
    steps = ({"ADDED": 1, "MODIFIED": 0, "DELETED": -1}[event] for event in events)
    assert min(accumulate(steps, initial=least)) >= least


@contextmanager
def _lease_events(namespace: str, listed: int) -> Iterator[list[str]]:
    """The types of the events after the first `listed`. The list is filled when the block ends."""
    command = ["kubectl", "get", "leases", "-n", namespace, "-l=k8s.io/component=kube-apiserver"]
    command += ["--watch", "--output-watch-events", r'--output=jsonpath={.type}{"\n"}']
    events: list[str] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert [watch.stdout.readline() for _ in range(listed)] == ["ADDED\n"] * listed
            yield events
            assert watch.poll() is None, "the watch ended early"
        finally:
            watch.terminate()
        events += watch.stdout.read().split()
