"""The pods keep running during a control plane outage."""

from collections.abc import Iterator

import pytest

from e2e import node
from e2e.installing import installed
from e2e.metrics import total
from e2e.timings import LEASE_DURATION, RENEW_INTERVAL
from e2e.waiting import polls, wait_for
from e2e.workload import Workload

operator = Workload("e2e-outage")


@pytest.fixture(autouse=True)
def installation() -> Iterator[None]:
    with installed("e2e/overlays/outage", operator):
        yield


def lease_uids() -> set[str]:
    return {lease["metadata"]["uid"] for lease in operator.leases()}


def test_an_outage_longer_than_the_lease_duration_restarts_nothing_and_loses_no_lease() -> None:
    wait_for(lambda: operator.count("live"), [3] * 3)
    pods, restarts, uids = operator.pods(), operator.restarts(), lease_uids()
    assert {lease["spec"]["leaseDurationSeconds"] for lease in operator.leases()} == {
        LEASE_DURATION
    }

    def everywhere(name: str) -> list[float | None]:
        return [total(node.scrape(pod), f"lease_identity_{name}") for pod in pods]

    with node.apiserver_stopped():
        wait_for(lambda: everywhere("view_current"), [0] * 3)
        for _ in polls(LEASE_DURATION):
            assert everywhere("view_current") == [0] * 3
            assert everywhere("leases") == [None] * 3

    wait_for(lambda: everywhere("gc_active"), [1] * 3)
    # A collector deletes after 6 intervals of its own renewals, so 7 would show a wrong deletion.
    for _ in polls(7 * RENEW_INTERVAL):
        assert lease_uids() == uids
    wait_for(lambda: operator.count("live"), [3] * 3)
    assert everywhere("recreations_total") == [0] * 3
    # The kubelet may not have reported a restart yet, but a new process would have a new Lease.
    assert operator.restarts() == restarts
