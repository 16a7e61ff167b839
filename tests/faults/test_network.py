"""Replies that are slow, lost or never sent, and requests that are throttled."""

import threading
from itertools import pairwise

from tests.faults.fleet import LONG, let_it_last
from tests.faults.injections import delay_reply, hold_until, lose_reply, refuse
from tests.faults.logs import wait_for_recovery
from tests.faults.member import DURATION, INTERVAL
from tests.faults.monitor import Counts
from tests.support.waiting import wait_until


def test_replies_that_are_slow_but_in_time(fleet):
    fleet.use_proxy()
    fleet.start()

    with fleet.proxy.injecting(delay_reply(0.4 * INTERVAL)), fleet.monitor.undisturbed():
        fleet.proxy.end_watches()
        let_it_last(DURATION + INTERVAL)
        fleet.recovers()


def test_retry_after_is_obeyed_up_to_one_interval(fleet):
    fleet.use_proxy()
    fleet.start()

    with fleet.proxy.injecting(refuse(429, retry_after=3600), "update") as refused:
        let_it_last(DURATION + INTERVAL)

    fleet.recovers()
    for member in fleet:
        times = [request.at for request in refused if request.token == member.token]
        pauses = [later - earlier for earlier, later in pairwise(times)]
        assert len(pauses) >= 3
        assert min(pauses) >= 0.95 * INTERVAL  # Its own first retry would come after a tenth.


def test_connections_go_silent_without_closing(fleet):
    """Like a load balancer that drops its connections. New connections work."""
    fleet.use_proxy()
    fleet.start()

    assert fleet.proxy.silence_connections() >= 9  # Each member's heartbeat, LIST and watch.

    let_it_last(DURATION)
    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "no answer within")


def test_the_reply_to_the_creation_is_lost(fleet):
    fleet.use_proxy()

    with fleet.proxy.injecting(lose_reply, "create") as lost:
        fleet.start()

    fleet.recovers()
    assert len(lost) == 3
    assert fleet.api.lease_names() == {member.lease for member in fleet}
    assert [member.instance.metric("recreations_total") for member in fleet] == [0, 0, 0]


def test_the_reply_to_a_deletion_is_lost(fleet):
    fleet.use_proxy()
    fleet.start()

    with fleet.proxy.injecting(lose_reply, "delete"), fleet.monitor.undisturbed():
        fleet.recovers()

    assert any(member.instance.metric("gc_deletions_total", result="failed") for member in fleet)


def test_a_deletion_arrives_after_the_holder_has_renewed(fleet):
    fleet.use_proxy()
    fleet.start()
    fleet.monitor.expect(Counts(live=3), Counts(live=3, expired=1))
    returning = fleet.api.create_lease(age=7200)["metadata"]["name"]
    delivered = threading.Event()

    with fleet.proxy.injecting(hold_until(delivered), "delete") as held:
        wait_until(lambda: held)
        truth = Counts(live=3, stale=1)
        fleet.monitor.expect(Counts(live=4), truth)
        fleet.api.renew_lease(returning)
        delivered.set()

    wait_until(lambda: fleet.api.audit(verb="delete", name=returning))
    fleet.wait_for_counts(truth)
    fleet.recovers(truth)
    assert {event.status for event in fleet.api.audit(verb="delete", name=returning)} == {409}


def test_an_api_that_flaps_is_not_logged_at_every_failure(fleet):
    fleet.use_proxy()
    fleet.start()

    for _ in range(int(LONG / (1.5 * INTERVAL))):
        with fleet.proxy.injecting(refuse(503), "update"):
            let_it_last(INTERVAL)
        for member in fleet:
            wait_until(
                lambda member=member: member.instance.metric("holder_state", state="holding")
            )

    fleet.recovers()
    for member in fleet:
        assert member.instance.metric("renewals_total", result="failure") >= 5
        wait_for_recovery(member, "renew the Lease", "503 Service Unavailable")
