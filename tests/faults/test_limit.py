"""A group with more Leases than the limit. `make bench ARGS=limit` tests the real limit."""

from tests.support.collection import LONG_AGO
from tests.support.small_limit import LIMIT, WITH_A_SMALL_LIMIT
from tests.support.waiting import wait_for_value


def test_it_warns_exports_no_counts_and_collects_until_below_the_limit(api, start, cli):
    api.create_leases(2 * LIMIT + 10, age=LONG_AGO)
    status = cli("status", prefix=WITH_A_SMALL_LIMIT)
    assert (status.returncode, status.stdout) == (3, "")
    assert "more Leases than" in status.stderr

    instance = start(prefix=WITH_A_SMALL_LIMIT)
    instance.wait_for_log(f"more Leases than the limit of {LIMIT}")
    names = {each.name.removeprefix("lease_identity_") for each in instance.metrics()}
    assert not names & {"leases", "on_time_leases", "max_overdue_seconds"}
    assert (instance.metric("view_current"), instance.metric("gc_active")) == (0, 1)
    assert instance.metric("holder_state", state="holding") == 1
    assert "more Leases than" in instance.get("/readyz")[1]

    wait_for_value(api.lease_names, {instance.lease_name})
    wait_for_value(lambda: instance.metric("leases", state="live"), 1)
