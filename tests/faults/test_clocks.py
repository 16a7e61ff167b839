"""Wall clocks that are wrong, or that jump. Each member holds a Lease and checks the others."""

from datetime import UTC, datetime

import pytest

from tests.faults.fleet import LONG, let_it_last
from tests.faults.member import INTERVAL, Member
from tests.faults.monitor import Counts
from tests.support.clocks import faketime_variables
from tests.support.waiting import wait_until

HOUR = 3600
# A Lease that is halfway through its hour. Trusting a wrong clock would make it live or expired.
WITH_BYSTANDER = Counts(live=3, stale=1)


@pytest.fixture
def fleet(fleet):
    variables = faketime_variables()
    for member in fleet:
        member.env = variables | {
            "FAKETIME_TIMESTAMP_FILE": set_clock(member, 0),
            "FAKETIME_CACHE_DURATION": 1,
        }
    fleet.use_proxy()  # For its certificate, which is valid on any of these clocks.
    fleet.api.create_lease(age=HOUR / 2)
    return fleet


def set_clock(member: Member, offset: int):
    return member.write("clock", f"{offset:+d}\n")


def wait_until_it_shows(fleet, member: Member, offset: int) -> None:
    def written_offset() -> float:
        written = fleet.api.get_lease(member.lease)["spec"]["renewTime"]
        return (datetime.fromisoformat(written) - datetime.now(UTC)).total_seconds()

    for read in (written_offset, lambda: member.instance.metric("clock_offset_seconds")):
        wait_until(read, satisfies=lambda seen: abs(seen - offset) < 3, what=f"offset {offset}")


def test_clocks_two_hours_behind_and_ahead(fleet):
    offsets = dict(zip(fleet, (-2 * HOUR, 0, 2 * HOUR), strict=True))
    for member, offset in offsets.items():
        set_clock(member, offset)
    fleet.start(WITH_BYSTANDER)

    with fleet.monitor.undisturbed():
        for member, offset in offsets.items():
            wait_until_it_shows(fleet, member, offset)
        let_it_last(LONG)
        fleet.recovers(WITH_BYSTANDER)


def test_clocks_that_step(fleet):
    fleet.start(WITH_BYSTANDER)

    with fleet.monitor.undisturbed():
        for hours in ((2, -2, 0), (-2, 2, 24 * 365), (0, 0, -24 * 365)):
            for member, step in zip(fleet, hours, strict=True):
                set_clock(member, step * HOUR)
            for member, step in zip(fleet, hours, strict=True):
                wait_until_it_shows(fleet, member, step * HOUR)
            let_it_last(2 * INTERVAL)
        fleet.recovers(WITH_BYSTANDER)
