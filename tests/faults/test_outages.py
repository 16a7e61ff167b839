"""Outages that affect all members equally, and last much longer than the lease duration."""

import pytest

from tests.faults.fleet import ALL_LIVE, LONG, let_it_last
from tests.faults.logs import wait_for_recovery
from tests.faults.member import DURATION, INTERVAL
from tests.faults.monitor import Counts
from tests.faults.outages import OUTAGES, apiserver_killed


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
def test_long_outage(fleet, outage):
    if outage.proxied:
        fleet.use_proxy()
    fleet.start()

    with outage.lasting(fleet), fleet.monitor.not_current():
        let_it_last(LONG)
        for member in fleet:
            assert member.instance.metric("holder_state", state="failing") == 1
            assert member.instance.metric("view_current") == 0
            assert "renewals are failing" in member.instance.get("/readyz")[1]

    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", outage.cause)
        member.instance.wait_for_log(
            r"group \S+ is not current(?s:.*)counting group \S+ again: 3 live"
        )
        assert "is stale" not in member.new_log


def test_apiserver_down_at_start(fleet):
    with apiserver_killed(fleet):
        fleet.start_into_a_fault()
        with fleet.monitor.not_current():
            let_it_last(DURATION + INTERVAL)
        assert not any(scrape.numbers for each in fleet for scrape in fleet.monitor.scrapes[each])

    fleet.wait_ready()
    fleet.note_leases()
    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "connection refused")
        wait_for_recovery(member, "list the Leases", "connection refused")


def test_apiserver_restarted_several_times(fleet):
    # If one Lease is never on time, each recovery takes the slower path.
    fleet.api.create_lease(age=600)
    truth = Counts(live=ALL_LIVE.live, stale=1)
    fleet.start(truth)
    fleet.most_repeats = 4

    for restart in range(4):
        with apiserver_killed(fleet):
            pass
        if restart % 2:  # The other restarts happen before the members have recovered.
            fleet.wait_ready()

    fleet.recovers(truth)
