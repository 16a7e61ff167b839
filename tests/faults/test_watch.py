"""A watch that fails while everything else works. LISTs replace it, so the counts stay correct."""

import pytest

from tests.faults.fleet import ALL_LIVE, LONG, let_it_last
from tests.faults.injections import end_in_error, error_event, refuse, swallow
from tests.faults.logs import wait_for_recovery
from tests.faults.member import DURATION, INTERVAL
from tests.faults.monitor import LAG, Counts
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("code", "fault"),
    [(410, end_in_error(410)), (410, refuse(410)), (500, end_in_error(500))],
    ids=["410-event", "410-status", "500-event"],
)
def test_every_watch_ends_in_an_error(fleet, code, fault):
    fleet.use_proxy()
    fleet.start()

    with fleet.monitor.undisturbed():
        with fleet.proxy.injecting(fault, "watch") as watches:
            assert fleet.proxy.end_watches(error_event(code)) == 3
            let_it_last(LONG)
            assert not any("can watch" in member.new_log for member in fleet)
        fleet.recovers()

    assert len(watches) <= 3 * (2 * LONG / INTERVAL + 1), "the watch is reopened without pause"
    for member in fleet if code != 410 else ():  # A 410 is routine.
        wait_for_recovery(member, "watch the Leases", "500 Internal Server Error")


def test_a_watch_has_not_recovered_until_it_delivers(fleet, start):
    fleet.use_proxy()
    fleet.start()
    kubeconfig = fleet.members[0].write_kubeconfig()
    observer = start("observe", kubeconfig=kubeconfig, renew_interval=f"{INTERVAL:g}s").wait_ready()
    wait_until(lambda: len(fleet.proxy.watches) == 4)
    quiet = len(observer.log)

    with fleet.proxy.injecting(end_in_error(500), "watch"):
        fleet.proxy.end_watches(error_event(500))
        let_it_last(DURATION)
        assert observer.log[quiet:].count("cannot watch the Leases: 500") == 1
        assert "can watch" not in observer.log[quiet:]
        assert observer.metric("leases", state="live") == 3

    wait_until(lambda: "can watch the Leases again" in observer.log[quiet:])
    observer.kill()  # Its requests would look like the member's requests.
    fleet.recovers()


@pytest.mark.parametrize("down", [("watch",), ()], ids=["watch", "all"])
def test_leases_change_while_the_watch_is_down(fleet, down):
    vanishing = fleet.api.create_leases(2, age=600)
    fleet.use_proxy()
    fleet.start(Counts(live=3, stale=2))

    with fleet.proxy.injecting(swallow, *down):
        assert fleet.proxy.end_watches() == 3
        fleet.monitor.expect(Counts(live=3, stale=1), ALL_LIVE)
        for name in vanishing:
            fleet.api.delete_lease(name)
        fleet.monitor.expect(ALL_LIVE)
        let_it_last(LAG + DURATION)

    # The history is gone too, so no event will ever report the deletions.
    with fleet.proxy.injecting(end_in_error(410), "watch") as watches:
        fleet.wait_ready()
        wait_until(lambda: len({watch.token for watch in watches}) == 3)
    fleet.recovers()
