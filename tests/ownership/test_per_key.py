"""`run_per_key` against given shares."""

import asyncio
import contextlib
import signal
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lease_identity.ownership import per_key
from lease_identity.ownership.per_key import PerKeyRunner
from lease_identity.ownership.rules.share import Ranking, seed_of
from tests.ownership.keys import ALONE, JOINED, ME, MOVES, STAYS, Keys, eventually
from tests.support.values import seeded

INTERVAL = 0.05


@contextlib.asynccontextmanager
async def running(holdings, keys, work, finish_within=30):
    task = asyncio.create_task(PerKeyRunner(holdings, keys, work, finish_within, INTERVAL).start())
    yield task
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


class Serving(Counter):
    """How many tasks run for each key."""

    @contextlib.contextmanager
    def one(self, key):
        self[key] += 1
        try:
            yield
        finally:
            self[key] -= 1

    async def politely(self, key, claim):
        with self.one(key):
            await claim.until_wanted()

    async def becomes(self, *keys):
        await eventually(lambda: +self == Counter(keys))


@pytest.mark.parametrize("form", ["set", "dict", "function", "async function"])
def test_it_follows_the_keys_and_the_share(form):
    keys, serving = Keys(), Serving()
    tenants = dict.fromkeys([STAYS, MOVES]) if form == "dict" else {STAYS, MOVES}

    async def fetch():
        return tenants

    async def main():
        source = {"function": lambda: [*tenants], "async function": fetch}.get(form, tenants)
        async with running(keys, source, lambda *both: serving.politely(*both)) as runner:
            await serving.becomes(STAYS, MOVES)
            keys.apply(JOINED)
            await serving.becomes(STAYS)
            tenants.clear()
            tenants.update(dict.fromkeys(["größe", MOVES]))
            await serving.becomes("größe")
            keys.lose()
            await serving.becomes()
            keys.apply(ALONE._replace(term=2))
            await serving.becomes("größe", MOVES)
            keys.drain()
            await runner
        assert (+serving, keys.is_busy(0)) == ({}, False)

    asyncio.run(main())


@pytest.mark.parametrize(("needs", "end"), [(0.05, "finished"), (30, "cancelled")])
def test_a_task_gets_time_to_finish_and_keeps_its_key_until_it_has_ended(needs, end):
    keys, ends = Keys(), []

    async def work(key, claim):
        try:
            await claim.until_wanted()
            await asyncio.sleep(needs)
            ends.append(("finished", set(keys.held()), claim.lost))
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)
            ends.append(("cancelled", set(keys.held()), claim.lost))
            raise

    async def main():
        async with running(keys, [MOVES], work, finish_within=30 if needs < 1 else 0.01):
            await eventually(lambda: keys.is_busy(0))
            keys.apply(JOINED)
            await eventually(lambda: not keys.held())

    asyncio.run(main())
    assert (ends, keys.lost_claims) == ([(end, {MOVES}, False)], 0)


@pytest.mark.parametrize(
    "error", [ValueError("broken"), asyncio.CancelledError(), BaseException(), None]
)
def test_a_task_that_ends_is_started_again_and_ends_no_other(error, caplog):
    keys, starts = Keys(), Counter()

    async def work(key, claim):
        starts[key] += 1
        if key == "good":
            await claim.until_wanted()
        elif error:
            raise error

    async def main():
        async with running(keys, iter(["good", "bad\n"]), work):
            await eventually(lambda: starts["bad\n"] > 3)

    asyncio.run(main())
    assert starts["good"] == 1
    assert ("the task for the key 'bad\\n' failed" in caplog.text) == (error is not None)


def test_the_pause_after_a_failure_grows(monkeypatch):
    keys, failures = Keys(), []
    monkeypatch.setattr(per_key, "retry_delay", lambda count, *_: failures.append(count) or 0.001)

    async def work(key, claim):
        if len(failures) == 3:
            keys.drain()
        raise ValueError

    asyncio.run(PerKeyRunner(keys, ["a"], work, 1, interval=1000).start())
    assert failures == [1, 2, 3, 4]


def test_a_thread_that_does_not_stop_loses_its_claim_and_gets_no_twin(caplog):
    keys, serving, claims, go_on = Keys(margin=0.01), Serving(), [], threading.Event()

    def work(key, claim):
        with serving.one(key):
            claims.append(claim)
            go_on.wait() if len(claims) == 1 else claim.wait_until_wanted()

    async def main():
        async with running(keys, [MOVES], work, finish_within=0.01):
            await serving.becomes(MOVES)
            keys.apply(JOINED)
            await eventually(lambda: not keys.held())
            keys.apply(ALONE)
            await asyncio.sleep(3 * INTERVAL)
            assert [each.lost for each in claims] == [True]
            go_on.set()
            await eventually(lambda: len(claims) == 2)

    asyncio.run(main())
    assert "has not stopped in time" in caplog.text


def test_after_a_cancellation_a_busy_thread_loses_its_claim_and_gets_no_twin():
    keys, claims, go_on = Keys(), [], threading.Event()

    def work(key, claim):
        claims.append(claim)
        go_on.wait() if len(claims) == 1 else claim.wait_until_wanted()

    async def main():
        async with running(keys, ["a"], work, finish_within=0.01):
            await eventually(lambda: claims)
        async with running(keys, ["a"], work):
            await asyncio.sleep(3 * INTERVAL)
            seen = [each.lost for each in claims]
            go_on.set()
            await eventually(lambda: len(claims) == 2)
        assert seen == [True]

    asyncio.run(main())


def test_a_thread_that_raises_stop_iteration_is_started_again():
    keys, starts = Keys(), []

    def work(key, claim):
        starts.append(key)
        keys.drain() if len(starts) == 2 else next(iter(()))

    PerKeyRunner(keys, ["a"], work, 30, INTERVAL).start()
    assert starts == ["a", "a"]


def test_ctrl_c_tells_the_threads_and_waits_for_them():
    keys, told = Keys(), []

    def work(key, claim):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        told.append(claim.wait_until_wanted(30))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            PerKeyRunner(keys, ["a"], work, 30, INTERVAL).start()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (told, keys.is_busy(0)) == ([True], False)


@pytest.mark.parametrize("has_thread", [False, True])
def test_ctrl_c_during_the_start_of_its_thread_leaves_no_work_running(monkeypatch, has_thread):
    keys, told, working = Keys(), [], threading.Event()

    def work(key, claim):
        working.set()
        told.append(claim.wait_until_wanted(30))

    def start(thread):
        monkeypatch.undo()
        if has_thread:
            thread.start()
            assert working.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", start)
    with pytest.raises(KeyboardInterrupt):
        PerKeyRunner(keys, ["a"], work, 30, INTERVAL).start()
    assert (told, keys.is_busy(0)) == ([True] * has_thread, False)


def test_a_first_read_of_the_keys_may_fail_or_hang(caplog):
    keys, reads = Keys(), []

    async def fetch():
        reads.append(None)
        if len(reads) == 1:
            raise ConnectionError("no database")
        keys.drain()
        await asyncio.sleep(3600)

    asyncio.run(asyncio.wait_for(PerKeyRunner(keys, fetch, fetch, 30, INTERVAL).start(), 30))
    assert "no database" in caplog.text


def test_without_asyncio_it_blocks_until_the_drain():
    keys, served = Keys(), []
    both = threading.Barrier(2, action=keys.drain)

    def work(key, claim):
        both.wait(30)
        served.append((key, claim.wait_until_wanted()))

    assert PerKeyRunner(keys, ("a", "b"), work, 30, INTERVAL).start() is None
    assert sorted(served) == [("a", True), ("b", True)]


def test_keys_that_cannot_be_read_again_stop_nothing(caplog):
    keys, serving, tenants = Keys(), Serving(), ["a"]

    async def main():
        async with running(keys, tenants, serving.politely):
            await serving.becomes("a")
            tenants.append(17)
            await eventually(lambda: "a key must be text, not int" in caplog.text)
            assert +serving == {"a": 1}

    asyncio.run(main())


@pytest.mark.parametrize(
    ("keys", "work", "error"),
    [
        ("abc", print, "a collection of keys, or a function that returns one, not str"),
        (None, print, "not NoneType"),
        (lambda: "abc", print, "not one text"),
        (range(3), print, "a key must be text, not int"),
        (["a"], "poll", "work must be a function"),
        (map(str, range(20_001)), print, "there are 20,001 keys.*only 20,000"),
    ],
)
def test_wrong_use_is_refused(keys, work, error):
    with pytest.raises((TypeError, ValueError), match=error):
        PerKeyRunner(Keys(), keys, work, 1, INTERVAL).start()


@seeded
@given(st.lists(st.tuples(*[st.frozensets(st.sampled_from("abcdefgh"))] * 2, st.booleans())))
def test_ranking_only_what_has_changed_gives_the_same_keys(steps):
    async def main():
        assignment = per_key._Assignment()
        keys = frozenset("abcdefgh")
        for other_keys, rivals, takes in steps:
            keys = other_keys or keys
            ranking = Ranking(ME, takes, frozenset(map(seed_of, rivals)))
            await assignment.update(keys, ranking)
            assert assignment.ours == set(filter(ranking.assigns, keys))

    asyncio.run(main())
