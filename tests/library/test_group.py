"""`Group` and `wait_for_members` on a working API. tests/faults/test_ownership.py breaks it."""

import asyncio
import contextlib

import pytest
from prometheus_client import CollectorRegistry

from lease_identity import (
    ApiError,
    Group,
    Identity,
    SettingError,
    WaitTimeout,
    wait_for_members,
)
from tests.support.waiting import wait_for_value, wait_until

KEYS = {f"key-{number}" for number in range(60)}
TAKES_KEYS = "lease-identity/takes-keys"


@pytest.fixture
def where(where):
    return where | {"renew_interval": 1}  # A busy machine must not make a renewal late.


def owned(group):
    return set(filter(group.owns, KEYS))


def annotation(api, me, key):
    return api.get_lease(me.name)["metadata"]["annotations"].get(key)


def test_a_reader_follows_the_members_until_its_block_ends(api, where):
    async def follow():
        async with Group(**where) as group, Identity(**where, data={"version": "1"}) as me:
            async with contextlib.aclosing(group.changes()) as changes:
                while not await anext(changes):
                    pass
                with pytest.raises(TimeoutError):  # Renewals are not changes.
                    await asyncio.wait_for(anext(changes), 1.2)
                me.update(data={"version": "2"})
                assert [each.version for each in await anext(changes)] == ["2"]
            assert ([m.name for m in group.members], group.not_current_reason) == ([me.name], None)
            assert annotation(api, me, TAKES_KEYS) is None
            with pytest.raises(RuntimeError, match=r"use Group\(identity=me\)"):
                group.owns("a")
            rest = group.changes()
            await anext(rest)
        assert (group.members, [each async for each in rest]) == (None, [None])

    asyncio.run(follow())


def test_only_those_who_entered_share_the_keys_and_each_exit_hands_them_over(api, where):
    identities = bystander, drained, left, exited, last = [Identity(**where) for _ in range(5)]
    groups = {me: Group(identity=me) for me in identities[1:]}
    with contextlib.ExitStack() as stack:
        for each in (*identities, *groups.values()):
            stack.enter_context(each)
        wait_until(
            lambda: (
                all(shares := [*map(owned, groups.values())]) and sum(map(len, shares)) == len(KEYS)
            )
        )
        assert (annotation(api, bystander, TAKES_KEYS), annotation(api, last, TAKES_KEYS)) == (
            None,
            "true",
        )

        goes = {drained: drained.drain, left: groups[left].__exit__, exited: exited.__exit__}
        for me, go in goes.items():
            before = {each: owned(each) for each in groups.values() if each is not groups[me]}
            go()
            assert owned(groups[me]) == set()
            wait_for_value(lambda: set().union(*map(owned, groups.values())), KEYS)
            assert all(keys <= owned(each) for each, keys in before.items())

        assert owned(groups[last]) == KEYS
        assert groups[exited].members is None
        assert annotation(api, left, TAKES_KEYS) is None
        members = {each.name: (each.state, each.draining) for each in groups[last].members}
        assert members[drained.name] == ("live", True)
        assert members[left.name] == ("live", False)
        roster = str(api.get_lease("kube-apiserver.owners"))
        assert [me.name in roster for me in identities] == [False, False, False, False, True]


def test_time_alone_is_a_change_and_a_drain_lasts_for_one_entry(api, where):
    me = Identity(**where, stable_id="vm")
    group = Group(identity=me)
    me.drain()
    with me, group:
        wait_for_value(lambda: annotation(api, me, TAKES_KEYS), "true")
        assert annotation(api, me, "lease-identity/draining") == "true"
        assert group.not_owning_reason == "it is draining"
    with me:
        assert annotation(api, me, TAKES_KEYS) is None
        with group:
            changes = group.ownership_changes()
            next(changes)
            wait_until(lambda: "the roster is new" in group.not_owning_reason)
            assert not group.owns("nightly")
            next(changes)
            assert (group.owns("nightly"), group.not_owning_reason) == (True, None)
            with pytest.raises(TypeError, match="a key must be text"):
                group.owns(17)
    assert [group.owns("nightly") for _ in changes] == [False]


def test_the_metrics_are_those_of_run(start, where):
    run = start("run", expected=2, renew_interval="1s")
    registry = CollectorRegistry()
    me = Identity(**where)
    group = Group(identity=me, expected=2)
    registry.register(group.metrics())
    labels = {"lease_namespace": where["namespace"], "lease_group": "kube-apiserver"}

    def series(samples):
        return {(each.name, *sorted(each.labels.items())) for each in samples}

    def ours():
        return series(sample for family in registry.collect() for sample in family.samples)

    assert ours() == set()
    with me, group:
        wait_for_value(lambda: run.wait_ready().metric("leases", state="live"), 2)
        only_in_run = ("lease_identity_gc_", "lease_identity_member_down_")
        wait_for_value(lambda: run.metric("unowned_keys_seconds"), 0)
        shared = series(s for s in run.metrics() if not s.name.startswith(only_in_run))
        wait_until(lambda: ours() >= shared)
        assert {name.removeprefix("lease_identity_") for name, *_ in ours() - shared} == {
            "claims",
            "key_handovers_total",
            "lost_claims_total",
            "unowned_keys_seconds_total",
        }
        assert registry.get_sample_value("lease_identity_leases", labels | {"state": "live"}) == 2
    assert ours() == set()
    with pytest.raises(ValueError, match="Duplicated timeseries"):
        registry.register(Group(**where).metrics())


def test_entering_names_the_cause_and_takes_no_keys(api, where):
    account = api.create_account(["get", "create", "update", "delete"])
    with Identity(**where | {"kubeconfig": account.kubeconfig}) as me:
        group = Group(identity=me, timeout=1.5)
        with pytest.raises(TimeoutError, match="the verb 'list' on leases is not granted"), group:
            pass
        assert (annotation(api, me, TAKES_KEYS), group.owns("a"), me.state) == (
            None,
            False,
            "holding",
        )


def test_wrong_use_is_refused(where):
    me = Identity(**where, group="web")
    group = Group(identity=me, group="web", renew_interval="1s")
    assert (group.members, "has not been entered" in group.not_current_reason) == (None, True)
    for call in (group.changes, group.ownership_changes, lambda: group.owns("a")):
        with pytest.raises(RuntimeError, match="has not been entered"):
            call()
    with pytest.raises(RuntimeError, match="enter the Identity first"), group:
        pass
    with me, group, pytest.raises(RuntimeError, match="already entered"), group:
        pass
    wrong = {"group": "api", "selector": "", "apiservers": True, "identity": "me", "expected": -1}
    wrong["grace"] = "soon"
    for setting, value in wrong.items():
        with pytest.raises(SettingError) as raised:
            Group(**{"identity": me, setting: value})
        assert raised.value.setting == setting
    with pytest.raises(SettingError, match="only a member owns keys"):
        Group(**where, grace=1)


def test_wait_for_members(api, where):
    async def upgrade():
        async with Identity(**where, data={"version": "1", "schema": "7"}) as me:
            with pytest.raises(WaitTimeout, match="has version=1, not 2") as raised:
                await wait_for_members(**where, all={"version": "2"}, timeout=0)
            assert [each.name for each in raised.value.blocking] == [me.name]

            asyncio.get_running_loop().call_later(0.5, lambda: me.update(data={"version": "2"}))
            conditions = {"all": {"version": "2"}, "agree": "schema", "expected": 1}
            result = await wait_for_members(**where, **conditions, timeout=None)
            assert (result.agreed, result.members[0].version) == ({"schema": "7"}, "2")

    asyncio.run(upgrade())
    nobody = where | {"kubeconfig": api.create_account([]).kubeconfig}
    with pytest.raises(ApiError, match="cannot list the Leases"):
        asyncio.run(wait_for_members(**nobody, expected=0, timeout=0.3))
    with pytest.raises(SettingError, match="there is no condition"):
        asyncio.run(wait_for_members(**where))
