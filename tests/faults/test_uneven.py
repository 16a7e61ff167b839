"""Faults that hit one member harder than the others. Here a collector could do real harm."""

import re

from tests.faults.fleet import ALL_LIVE, LONG, WITNESS, let_it_last
from tests.faults.injections import refuse, swallow
from tests.faults.member import DURATION, INTERVAL
from tests.faults.monitor import Counts
from tests.faults.outages import WRITES
from tests.support.waiting import wait_until

ONE_STALE = Counts(live=2, stale=1)
ONE_EXPIRED = Counts(live=2, expired=1)
ONE_GONE = Counts(live=2)


def test_one_member_recovers_later_than_the_others(fleet):
    fleet.use_proxy()
    fleet.start()
    *early, late = fleet

    with fleet.proxy.injecting(refuse(500), *WRITES, token=late.token):
        with fleet.proxy.injecting(refuse(500), *WRITES), fleet.monitor.not_current():
            let_it_last(LONG)
        fleet.monitor.expect(ONE_EXPIRED)
        fleet.wait_for_counts(ONE_EXPIRED, early)
        let_it_last(INTERVAL / 2)  # Collection is active, and the Lease is long expired.
        fleet.monitor.expect(ONE_EXPIRED, ALL_LIVE)

    fleet.recovers()


def test_writes_that_succeed_only_sometimes_prove_nothing(fleet):
    fleet.use_proxy()
    fleet.start()
    *lucky, unlucky = fleet
    fleet.most_repeats = 4  # Each refusal lasts long enough to be logged.
    fleet.monitor.expect(ALL_LIVE, ONE_STALE, ONE_EXPIRED)

    with fleet.proxy.injecting(refuse(500), *WRITES, token=unlucky.token):
        for _ in range(3):
            with fleet.proxy.injecting(refuse(500), *WRITES):
                let_it_last(3 * INTERVAL)
            let_it_last(WITNESS - 2 * INTERVAL)
        fleet.wait_for_counts(ONE_EXPIRED, lucky)

    fleet.recovers()


def test_a_member_cut_off_alone_is_collected_and_rejoins(fleet):
    fleet.use_proxy()
    fleet.start()
    *others, lonely = fleet
    fleet.expect_collection(lonely)
    fleet.monitor.expect(ALL_LIVE, ONE_STALE, ONE_EXPIRED, ONE_GONE)

    with fleet.proxy.injecting(swallow, token=lonely.token):
        fleet.proxy.end_watches()
        with fleet.monitor.not_current([lonely]), fleet.monitor.undisturbed(others):
            fleet.wait_for_counts(ONE_GONE, others)
        fleet.monitor.expect(ONE_GONE, ALL_LIVE)

    fleet.recovers()
    assert lonely.instance.metric("recreations_total") == 1


def test_a_member_paused_past_its_duration(fleet):
    fleet.start()
    *others, sleeper = fleet
    fleet.expect_collection(sleeper)
    fleet.monitor.expect(ALL_LIVE, ONE_STALE, ONE_EXPIRED, ONE_GONE)

    with fleet.monitor.pausing(sleeper), fleet.monitor.undisturbed(others):
        (deletion,) = wait_until(lambda: fleet.deletions(sleeper.lease))
        # The group changes, so that the paused member's last count is never correct again.
        asleep, awake = Counts(live=2, stale=1), Counts(live=3, stale=1)
        fleet.monitor.expect(ONE_GONE, asleep)
        fleet.api.create_lease(age=600)
        let_it_last(DURATION)
        fleet.monitor.expect(asleep, awake)

    fleet.recovers(awake)
    last_renewal = max(
        event.received
        for event in fleet.api.audit(verb=WRITES, name=sleeper.lease)
        if event.received < deletion.received
    )
    assert (deletion.received - last_renewal).total_seconds() > max(DURATION, WITNESS) - 0.1
    attempts = fleet.api.audit(verb="delete", user=sleeper.account.user)
    assert not {event.name for event in attempts} & {member.lease for member in fleet}
    assert "our Lease was gone; created it again" in sleeper.instance.log
    for member in others:
        story = rf"{sleeper.lease} \(c\) is (stale|expired)(?s:.*)not live(?s:.*)joined"
        assert re.search(story, member.instance.log)
