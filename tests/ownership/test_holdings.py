"""`claim()` and `owns()` against given shares."""

import asyncio
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lease_identity import Claim, KeyLost, SettingError
from lease_identity.lease.key_report import key_digest
from lease_identity.ownership import claim as claim_module
from lease_identity.ownership import holdings
from lease_identity.ownership.rules.share import Obstacles
from tests.ownership.keys import ALONE, JOINED, MOVES, RIVAL, STAYS, Keys
from tests.support.waiting import wait_until


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(holdings, "monotonic", lambda: clock.now)
    return clock


def test_a_join_leaves_a_claimed_key_until_the_block_ends():
    keys = Keys(grace=0)
    with Claim(keys, MOVES) as moves, Claim(keys, STAYS) as stays:
        assert keys.apply(JOINED) == {MOVES}
        assert (moves.wanted, moves.lost, moves.token) == (True, False, 100)
        assert (stays.wanted, stays.wait_until_wanted(0)) == (False, False)
        assert keys.owns(MOVES)
        assert keys.count_claims() == {"held": 1, "wanted": 1}
        with Claim(keys, STAYS) as second:
            assert second.token == 100, "a higher one would fence the first claim out"
    assert (keys.held(), keys.owns(MOVES), moves.lost) == (set(), False, False)
    with Claim(keys, STAYS) as later:
        assert later.token == 200


def test_only_a_claim_inside_another_gets_a_key_that_is_wanted():
    keys = Keys()
    with Claim(keys, MOVES), ThreadPoolExecutor() as pool:
        keys.apply(JOINED)
        with Claim(keys, MOVES, timeout=0) as inner:
            assert inner.wanted
        with pytest.raises(TimeoutError, match="the key is another member's"):
            pool.submit(Claim(keys, MOVES, timeout=0).__enter__).result()


def test_a_true_answer_keeps_its_key_for_the_grace_and_no_other(clock):
    keys = Keys()
    assert keys.apply(JOINED) == set()
    keys.apply(ALONE)
    clock.now = 1
    assert keys.owns(MOVES)
    clock.now = 2
    assert (keys.apply(JOINED), keys.owns(MOVES), keys.next_change_at(2)) == ({MOVES}, False, 6)
    clock.now = 6
    assert keys.held() == set()


@pytest.mark.parametrize("at_once", [2, 10])
def test_with_too_many_answers_to_note_every_key_waits_for_the_grace(clock, monkeypatch, at_once):
    monkeypatch.setattr(holdings, "MOST_HELD_KEYS", 3)
    keys = Keys()
    for key in range(10):
        assert keys.owns(str(key))
        if key % at_once == at_once - 1:
            keys.held()
    assert keys.apply(JOINED) is None
    clock.now = 5.1
    assert keys.held() == set()


def test_a_drain_is_immediate_for_owns_and_waits_for_claims():
    keys = Keys()
    with Claim(keys, MOVES) as claim:
        assert keys.owns(STAYS)
        assert (keys.drain(), keys.owns(STAYS), keys.owns(MOVES)) == ({MOVES}, False, False)
        assert (claim.wanted, claim.lost, keys.is_busy(0)) == (True, False, True)
    assert (keys.held(), keys.is_busy(0)) == (set(), False)


def test_after_a_drain_a_claim_does_not_wait_forever():
    keys = Keys()
    keys.lose()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Claim(keys, "a").__enter__)
        wait_until(lambda: keys.changed._listeners)
        keys.drain()
        with pytest.raises(RuntimeError, match="cannot claim 'a': this member is leaving"):
            waiting.result(30)


def test_a_loss_is_counted_if_the_program_sees_it_first(clock):
    keys = Keys()
    keys.apply(ALONE._replace(until=20))
    with pytest.raises(KeyLost), Claim(keys, "a"):
        clock.now = 21
    keys.lose()
    assert keys.lost_claims == 1


def test_claims_may_overlap_and_be_used_again():
    keys = Keys()
    first, second = Claim(keys, "a").__enter__(), Claim(keys, "b")
    for _ in range(200):
        second.__enter__()
        first.__exit__(None)
        first, second = second, first
    first.__exit__(None)
    with Claim(keys, "c"):
        assert len(claim_module._outer.get()) == 1


def test_a_timeout_works_in_a_task_that_has_been_cancelled():
    async def work():
        async with Claim(Keys(), "a") as claim:
            asyncio.current_task().cancel()
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(30)
            return await claim.until_wanted(0.01)

    assert asyncio.run(work()) is False


def test_a_claim_is_lost_by_time_alone_and_stays_lost(clock):
    keys = Keys()
    keys.apply(ALONE._replace(until=20))
    lost = pytest.raises(KeyLost, match="the claim on the key 'a' was lost")
    with lost as raised, Claim(keys, "a") as claim:
        clock.now = 20.1
        assert (claim.lost, claim.wanted, keys.owns("a")) == (True, True, False)
        keys.apply(ALONE)
        assert (claim.lost, keys.lost_claims) == (True, 1)
        assert (keys.is_busy(25), keys.is_busy(25.2)) == (True, False)
    assert pickle.loads(pickle.dumps(raised.value)).key == "a"


def test_a_member_of_the_last_release_does_not_wait_for_a_claim(clock):
    keys = Keys()
    with Claim(keys, STAYS) as stays, pytest.raises(KeyLost), Claim(keys, MOVES) as moves:
        keys.apply(JOINED._replace(deadlines=frozenset([(RIVAL, 25)])))
        assert (moves.wanted, moves.lost, keys.next_change_at(0)) == (True, False, 25)
        clock.now = 26
        assert (moves.lost, stays.lost) == (True, False)


def test_a_promise_is_safe_only_until_the_share_ends_or_a_member_of_the_last_release_may_own(clock):
    keys = Keys()
    keys.apply(ALONE._replace(until=20))
    stays, moves = (keys.take(key, lambda: None, ()) for key in (STAYS, MOVES))
    keys.apply(JOINED._replace(until=20, deadlines=frozenset([(RIVAL, 15)])))
    assert (keys.safe_until(stays), keys.safe_until(moves)) == (20, 15)
    keys.revoke(stays)
    assert keys.safe_until(stays) == -math.inf


def test_a_lost_claim_holds_its_key_until_its_promise_ends(clock):
    keys = Keys()
    hold = keys.take(MOVES, lambda: None, ())
    assert not keys.has_promises(0)
    hold.promised_until = 18
    keys.revoke(hold)
    clock.now = 17
    assert (keys.apply(JOINED), keys.next_change_at(17)) == ({MOVES}, 18)
    assert (keys.is_busy(17), keys.has_promises(17)) == (True, True)
    clock.now = 18
    assert (keys.held(), keys.is_busy(18), keys.has_promises(18)) == (set(), False, False)


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_release_ends_a_promise(clock, is_lost):
    keys = Keys()
    hold = keys.take(MOVES, lambda: None, ())
    hold.promised_until = 18
    if is_lost:
        keys.close()
    assert keys.has_promises(0)
    keys.release(hold)
    assert (keys.is_busy(0), keys.has_promises(0)) == (False, False)


def test_a_claim_waits_until_the_old_owner_has_let_go():
    keys, held = Keys(), frozenset([key_digest(STAYS)])
    keys.apply(JOINED._replace(obstacles=Obstacles(held=frozenset([held]))))

    async def wait():
        with pytest.raises(TimeoutError, match="no claim on 'nightly' after 10ms"):
            await Claim(keys, STAYS, "10ms").__aenter__()
        asyncio.get_running_loop().call_later(0.01, keys.apply, JOINED)
        async with Claim(keys, STAYS, 30) as claim:
            assert claim.token == 200
        asyncio.get_running_loop().call_later(0.01, keys.close)
        with pytest.raises(RuntimeError, match="the Group has stopped"):
            await Claim(keys, MOVES, 30).__aenter__()

    asyncio.run(wait())


@pytest.mark.parametrize("is_also_cancelled", [False, True])
def test_an_async_block_is_cancelled_and_raises(is_also_cancelled):
    keys = Keys()

    async def work():
        async with Claim(keys, "a"):
            keys.lose()
            if is_also_cancelled:
                asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
            await asyncio.sleep(30)

    with pytest.raises(asyncio.CancelledError if is_also_cancelled else KeyLost):
        asyncio.run(work())


def test_a_loss_cancels_nothing_after_the_block():
    keys = Keys()

    async def work():
        with pytest.raises(KeyLost):
            async with Claim(keys, "a"):
                keys.lose()
        await asyncio.sleep(0.01)
        return asyncio.current_task().cancelling()

    assert asyncio.run(work()) == 0


def test_an_error_of_the_block_is_not_hidden_by_a_loss():
    keys = Keys()
    with pytest.raises(ZeroDivisionError), Claim(keys, "a"):
        keys.lose()
        raise ZeroDivisionError


def test_wrong_use_is_refused(monkeypatch):
    monkeypatch.setattr(holdings, "MOST_HELD_KEYS", 1)
    claim = Claim(keys := Keys(), "a")
    with pytest.raises(RuntimeError, match="this claim is not entered"):
        _ = claim.token
    with claim:
        with pytest.raises(RuntimeError, match="already entered"), claim:
            pass
        with pytest.raises(RuntimeError, match="which is the limit"), Claim(keys, "b"):
            pass
    with pytest.raises(TypeError, match="a key must be text, not int"):
        Claim(keys, 17)
    with pytest.raises(SettingError, match="not a valid timeout"):
        Claim(keys, "a", -1)
