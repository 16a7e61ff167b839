"""How many requests a sweep has in flight."""

import asyncio

import pytest

from lease_identity.kube.retries import RetryTracker, Sweeper


def sweep(sweeper, lost_races):
    """The number in flight when each of 100 requests is sent. The first ones lose a race."""
    counts, in_flight, sent = [], set(), set()

    async def send(name):
        is_lost = len(sent) < lost_races
        sent.add(name)
        in_flight.add(name)
        counts.append(len(in_flight))
        await asyncio.sleep(0)
        in_flight.remove(name)
        if is_lost:
            sweeper.lost_a_race()

    asyncio.run(sweeper.sweep([*map(str, range(100))], str, send))
    assert len(sent) == len(counts) == 100
    return counts


@pytest.mark.parametrize(
    ("concurrency", "lost_races", "at_the_end"), [(8, 0, 8), (8, 1, 7), (8, 100, 4), (1, 100, 1)]
)
def test_each_lost_race_sends_one_fewer_at_a_time_down_to_half(concurrency, lost_races, at_the_end):
    sweeper = Sweeper(RetryTracker("delete", 10), concurrency)

    assert sweep(sweeper, lost_races)[-1] == at_the_end
    assert sweep(sweeper, 0)[-1] == concurrency
