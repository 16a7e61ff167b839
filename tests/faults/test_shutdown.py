"""SIGTERM at the worst moments: it exits within 5 s, and a released Lease stays deleted."""

import signal
import threading
import time

import psutil
import pytest

from tests.faults.fleet import Fleet, let_it_last
from tests.faults.injections import delay_reply, hold_until, refuse
from tests.faults.logins import use_exec_plugin
from tests.faults.logs import wait_for_cause
from tests.faults.member import INTERVAL, Member
from tests.faults.monitor import Counts
from tests.faults.outages import OUTAGES, apiserver_killed
from tests.support.waiting import wait_for_value, wait_until

EXIT_SECONDS = 5


def terminate(fleet: Fleet, member: Member) -> None:
    fleet.dismiss(member)
    began = time.monotonic()
    assert member.instance.terminate(timeout=EXIT_SECONDS) == 0
    print(f"exited {time.monotonic() - began:.1f}s after SIGTERM")


def leftovers(live: int, most: int) -> list[Counts]:
    """The members that stay, and up to `most` Leases of members that left, in any state."""
    return [
        Counts(live + fresh, stale, expired)
        for fresh in range(most + 1)
        for stale in range(most + 1 - fresh)
        for expired in range(most + 1 - fresh - stale)
    ]


def check_gone_for_good(fleet: Fleet, *gone: Member) -> None:
    wait_for_value(fleet.api.lease_names, {member.lease for member in fleet})
    fleet.wait_for_counts(Counts(live=len(fleet.members)))
    fleet.check()
    for member in gone:
        log = member.instance.log
        assert (
            "released Lease" in log
            or "found no Lease" in log
            or "a collector will delete it" in log
        )
        writes = fleet.api.audit(verb=("create", "update"), name=member.lease)
        assert sum(event.status == 201 for event in writes) == 1, "the Lease came back"
        if "released Lease" in log:
            assert [event.user for event in fleet.deletions(member.lease)] == [member.account.user]


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
def test_sigterm_during_an_outage(fleet, outage):
    if outage.proxied:
        fleet.use_proxy()
    fleet.start()
    early, late, survivor = fleet
    fleet.monitor.expect(*leftovers(1, most=2))

    with outage.lasting(fleet):
        terminate(fleet, early)  # Before it has noticed.
        wait_until(lambda: late.instance.metric("view_current") == 0)
        terminate(fleet, late)
        wait_until(lambda: survivor.instance.metric("view_current") == 0)

    fleet.wait_ready()
    check_gone_for_good(fleet, early, late)


def test_sigterm_before_the_apiserver_has_ever_answered(fleet):
    leaver = fleet.members[0]

    with apiserver_killed(fleet):
        fleet.start_into_a_fault()
        wait_for_cause(leaver, "renew the Lease", "connection refused")
        terminate(fleet, leaver)

    fleet.wait_ready()
    fleet.note_leases()
    fleet.wait_for_counts(Counts(live=2))
    fleet.check()
    assert fleet.api.get_lease(leaver.lease) is None


def test_sigterm_while_the_credential_plugin_hangs(fleet):
    leaver = fleet.members[0]
    use_exec_plugin(fleet, leaver)
    fleet.start()
    fleet.monitor.expect(*leftovers(2, most=1))

    leaver.write("hang", "")
    wait_for_cause(leaver, "renew the Lease", "credential plugin")
    (plugin,) = psutil.Process(leaver.instance.pid).children()
    terminate(fleet, leaver)

    wait_until(lambda: not plugin.is_running() or plugin.status() == psutil.STATUS_ZOMBIE)
    check_gone_for_good(fleet, leaver)


def test_a_renewal_that_arrives_after_the_release(fleet):
    fleet.use_proxy()
    fleet.start()
    leaver = fleet.members[0]
    fleet.monitor.expect(*leftovers(2, most=1))
    delivered = threading.Event()

    with fleet.proxy.injecting(hold_until(delivered), "update", token=leaver.token) as held:
        wait_until(lambda: held)
        terminate(fleet, leaver)
    assert fleet.api.get_lease(leaver.lease) is None
    delivered.set()

    wait_until(lambda: fleet.api.audit(verb="update", name=leaver.lease)[-1].status != 200)
    check_gone_for_good(fleet, leaver)


def test_a_renewal_that_overtakes_the_release(fleet):
    fleet.use_proxy()
    fleet.start()
    leaver = fleet.members[0]
    fleet.monitor.expect(*leftovers(2, most=1))

    with fleet.proxy.injecting(delay_reply(5 * INTERVAL), "update", token=leaver.token) as slow:
        wait_until(lambda: slow)
        terminate(fleet, leaver)

    assert fleet.api.get_lease(leaver.lease) is None
    check_gone_for_good(fleet, leaver)


@pytest.mark.parametrize("given_up", [False, True], ids=["in-flight", "timed-out"])
def test_a_creation_that_arrives_after_sigterm(fleet, given_up):
    fleet.use_proxy()
    fleet.start()
    leaver = fleet.members[0]
    fleet.dismiss(leaver)
    fleet.monitor.expect(*leftovers(2, most=1))
    delivered = threading.Event()
    lateness = (1.2 if given_up else 0.2) * INTERVAL

    with fleet.proxy.injecting(hold_until(delivered), "create") as held:
        fleet.api.delete_lease(leaver.lease)
        wait_until(lambda: len(held) > given_up)
        leaver.instance.send_signal(signal.SIGTERM)
        let_it_last(lateness)
        delivered.set()
        assert leaver.instance.wait_exit(EXIT_SECONDS - lateness) == 0

    wait_until(lambda: len(fleet.api.audit(verb="create", name=leaver.lease)) > len(held))
    assert fleet.api.get_lease(leaver.lease) is None
    fleet.wait_for_counts(Counts(live=2))
    fleet.check()


@pytest.fixture
def slow_holder(fleet, start):
    """A `hold` behind the proxy whose requests may each take longer than the whole release."""
    fleet.use_proxy()
    kubeconfig = fleet.members[0].write_kubeconfig()
    timings = {"renew_interval": "1m", "lease_duration": "1h"}
    return start("hold", kubeconfig=kubeconfig, **timings).wait_ready()


def test_the_release_does_not_wait_on_a_silent_connection(fleet, slow_holder):
    assert fleet.proxy.silence_connections() == 1
    assert slow_holder.terminate(timeout=EXIT_SECONDS) == 0
    assert fleet.api.lease_names() == set()


def test_a_release_that_always_conflicts_is_retried_with_pauses(fleet, slow_holder):
    with fleet.proxy.injecting(refuse(409), "delete") as refused:
        assert slow_holder.terminate(timeout=EXIT_SECONDS) == 0
    assert 2 <= len(refused) <= 12
    assert "a collector will delete it" in slow_holder.log
