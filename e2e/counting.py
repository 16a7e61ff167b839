"""Checks that the live count does not drop while the pods are replaced."""

import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import NamedTuple

from e2e import node
from e2e.metrics import total
from e2e.workload import Workload


class Group(NamedTuple):
    namespace: str
    name: str
    size: int


class Sample(NamedTuple):
    group: Group
    image: str  # Of the collector.
    live: float


def sample(collectors: Workload, *groups: Group) -> list[Sample]:
    """A pod that is starting or stopping exports no count. That is not a low count."""
    samples = []
    for pod in collectors.pods():
        text, image = node.scrape(pod), pod["spec"]["containers"][0]["image"]
        for group in groups:
            where = {"lease_namespace": group.namespace, "lease_group": group.name}
            leases = total(text, "lease_identity_leases", state="live", **where)
            members = total(text, "lease_identity_live_members", **where)  # Not in release 0.2.
            if counts := [count for count in (leases, members) if count is not None]:
                samples.append(Sample(group, image, min(counts)))
    return samples


@contextmanager
def counts_never_drop(collectors: Workload, *groups: Group) -> Iterator[list[Sample]]:
    """Scrapes show what Prometheus would see. A watch shows what happens between the scrapes.

    The list is filled when the block ends.
    """
    done, samples = threading.Event(), []

    def scrape() -> list[list[Sample]]:
        rounds = [sample(collectors, *groups)]
        while not done.wait(0.3):
            rounds.append(sample(collectors, *groups))
        return [*rounds, sample(collectors, *groups)]

    with ExitStack() as stack:
        events = {group: stack.enter_context(_lease_events(group)) for group in groups}
        scraping = stack.enter_context(ThreadPoolExecutor()).submit(scrape)
        try:
            yield samples
        finally:
            done.set()

    for found in scraping.result():
        assert {each.group for each in found} == set(groups), "no pod exported a count"
        samples += found
    low = [each for each in samples if each.live < each.group.size]
    assert not low, f"a count dropped in {len(low)} of {len(samples)} samples: {low[0]}"
    for group, kinds in events.items():
        assert "DELETED" in kinds, f"no member of {group} was replaced"
        steps = ({"ADDED": 1, "MODIFIED": 0, "DELETED": -1}[kind] for kind in kinds)
        assert min(accumulate(steps)) >= 0, f"{group} lacked a Lease between two scrapes"


@contextmanager
def count_stays_at_least(least: int, workload: Workload) -> Iterator[None]:
    """For the collectors' own group, with its default name."""
    with counts_never_drop(workload, Group(workload.namespace, "kube-apiserver", least)):
        yield


@contextmanager
def _lease_events(group: Group) -> Iterator[list[str]]:
    """The types of the events after the first LIST. The list is filled when the block ends."""
    command = ["kubectl", "get", "leases", "-n", group.namespace, "--watch"]
    command += [f"-l=k8s.io/component={group.name}"]
    command += ["--output-watch-events", r'--output=jsonpath={.type}{"\n"}']
    events: list[str] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert [watch.stdout.readline() for _ in range(group.size)] == ["ADDED\n"] * group.size
            yield events
            assert watch.poll() is None, "the watch ended early"
        finally:
            watch.terminate()
        events += watch.stdout.read().split()
