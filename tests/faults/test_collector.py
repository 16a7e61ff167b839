"""The collector as a client: it limits its requests, and backs off quickly."""

import threading

import pytest

from tests.faults.fleet import let_it_last
from tests.faults.injections import hold_until, refuse
from tests.support.collection import LONG_AGO
from tests.support.waiting import wait_for_value, wait_until

CONCURRENCY = 3


@pytest.fixture
def start_collector(fleet, start):
    fleet.use_proxy()
    fleet.api.create_leases(30, age=LONG_AGO)
    kubeconfig = fleet.members[0].write_kubeconfig()
    return lambda: start(kubeconfig=kubeconfig, renew_interval="1s", gc_concurrency=CONCURRENCY)


def test_deletions_in_flight_are_bounded(fleet, start_collector):
    delivered = threading.Event()
    with fleet.proxy.injecting(hold_until(delivered), "delete") as held:
        instance = start_collector()
        wait_until(lambda: len(held) >= CONCURRENCY)
        let_it_last(0.3)  # Much shorter than their deadline.
        assert len(held) == CONCURRENCY
        delivered.set()
    wait_for_value(fleet.api.lease_names, {instance.lease_name})


def test_deletions_wait_for_as_long_as_a_429_asks(fleet, start_collector):
    with fleet.proxy.injecting(refuse(429, retry_after=4), "delete") as refused:
        instance = start_collector()
        wait_until(lambda: refused)
        let_it_last(2)
        assert len(refused) <= CONCURRENCY
    wait_for_value(fleet.api.lease_names, {instance.lease_name})
