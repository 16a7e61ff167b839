"""Claims on a working API. tests/ownership has their details, and tests/faults breaks the API."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lease_identity import Group, Identity, KeyLost
from tests.support.waiting import wait_for_value, wait_until

KEYS = [f"key-{number}" for number in range(40)]


@pytest.fixture
def where(where):
    return where | {"renew_interval": 1, "group": "web"}


def roster(api):
    text = api.get_lease("web.owners")["metadata"]["annotations"]["lease-identity/owners"]
    return set(json.loads(text)["members"])


def owner_name(group, key):
    return getattr(group.owner(key), "name", None)


def test_each_key_moves_when_its_claim_has_ended(api, where):
    old, new = Identity(**where), Identity(**where)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        reader = stack.enter_context(Group(**where))
        first = stack.enter_context(Group(identity=stack.enter_context(old)))
        claims = {key: first.claim(key, timeout=30).__enter__() for key in KEYS}
        second = stack.enter_context(Group(identity=stack.enter_context(new)))

        def end(key):
            (claim := claims.pop(key)).__exit__(None)
            with second.claim(key, timeout=30) as taken:
                assert taken.token > claim.token
            for group in (reader, first, second):
                wait_for_value(lambda group=group: owner_name(group, key), new.name)

        wait_until(lambda: any(each.wanted for each in claims.values()))
        end(next(key for key, each in claims.items() if each.wanted))
        assert not any(map(second.owns, claims))
        # A reader may see the newcomer before the report that names the held keys.
        wait_for_value(lambda: {owner_name(reader, key) for key in claims}, {old.name})

        leaving = pool.submit(first.__exit__)
        wait_until(lambda: all(each.wanted for each in claims.values()))
        first = reader
        for key in [*claims][:3]:
            end(key)
        assert (leaving.done(), any(map(second.owns, claims))) == (False, False)
        for each in claims.values():
            each.__exit__(None)
        leaving.result(30)
        assert roster(api) == {new.name}
        wait_until(lambda: all(map(second.owns, KEYS)))
    assert (roster(api), api.lease_names()) == (set(), {"web.owners"})


def test_a_drain_is_announced_after_the_claims_and_leaving_does_not_wait_forever(
    api, where, caplog
):
    def is_draining():
        return "lease-identity/draining" in api.get_lease(me.name)["metadata"]["annotations"]

    with Identity(**where) as me:
        with Group(identity=me, timeout=2) as group:
            forgotten = group.claim("a", timeout=30).__enter__()
        assert (forgotten.lost, roster(api)) == (True, set())
        assert "has waited 2s for the claims on 1 key" in caplog.text
        with pytest.raises(KeyLost):
            forgotten.__exit__(None)

        with group:
            with group.claim("a", timeout=30) as claim:
                assert claim.token > forgotten.token
                me.drain()
                wait_until(lambda: "leaving" in str(api.get_lease(me.name)))
                assert (is_draining(), claim.lost) == (False, False)
            wait_until(is_draining)
            with pytest.raises(TimeoutError, match="it is draining"), group.claim("a", timeout=0):
                pass


def test_an_exit_that_is_cancelled_takes_the_claims_away(api, where):
    async def leave():
        async with Identity(**where) as me, Group(identity=me, timeout=None) as group:
            claims.append(await asyncio.to_thread(group.claim("a", timeout=30).__enter__))
            asyncio.get_running_loop().call_later(0.1, asyncio.current_task().cancel)

    claims = []
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(leave())
    assert (claims[0].lost, roster(api), api.lease_names()) == (True, set(), {"web.owners"})


def test_two_groups_of_one_identity_have_the_same_keys_and_either_may_leave(api, where):
    with Identity(**where) as me, contextlib.ExitStack() as stack:
        first = stack.enter_context(Group(identity=me))
        with Group(identity=me) as second, second.claim("a", timeout=30) as claim:
            with first.claim("a", timeout=30) as twin:
                assert twin.token == claim.token
            stack.close()
            assert not first.owns("a")
            assert not claim.wait_until_wanted(3), "longer than a term lasts without its keeper"
            assert roster(api) == {me.name}
        assert roster(api) == set()
