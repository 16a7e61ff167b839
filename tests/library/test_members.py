import asyncio
import contextlib

import pytest

from lease_identity import ApiError, Identity, SettingError, list_members, watch_members
from tests.support.api import AdminApi, new_namespace_name
from tests.support.collection import LONG_AGO
from tests.support.plane import audited_plane


def states(members):
    return {member.name: member.state for member in members}


async def wait_for_renewals(api, count):
    enough = len(api.audit(verb="update")) + count
    while len(api.audit(verb="update")) < enough:
        await asyncio.sleep(0.1)


def test_members_of_every_state_are_listed(api, where):
    api.create_lease("a", age=120)
    api.create_lease("b", age=LONG_AGO)
    api.create_lease("c", spec={})
    api.create_lease("d", group="another")
    with Identity(hostname="node 1", labels={"zone": "a"}, **where) as me:
        members = asyncio.run(list_members(**where))
    assert states(members) == {"a": "stale", "b": "expired", "c": "invalid", me.name: "live"}
    assert (members[-1].hostname, members[-1].labels) == ("node 1", {"zone": "a"})


def test_a_list_that_is_refused_raises_rather_than_being_empty(api, where):
    where["kubeconfig"] = api.create_account([]).kubeconfig
    with pytest.raises(ApiError, match="'list'") as raised:
        asyncio.run(list_members(**where))
    assert raised.value.status == 403


def test_a_wrong_argument_to_a_watch_raises_before_any_iteration(where):
    with pytest.raises(SettingError, match="selector"):
        watch_members(selector="a in b", **where)


def test_a_watch_yields_at_first_and_on_each_change_but_not_on_renewals(api, where):
    async def follow():
        async with asyncio.timeout(60), contextlib.aclosing(watch_members(**where)) as watch:
            assert await anext(watch) == []
            async with Identity(release=False, **where | {"renew_interval": 1}) as me:
                assert states(await anext(watch)) == {me.name: "live"}
                change = asyncio.ensure_future(anext(watch))
                await wait_for_renewals(api, 3)
                assert not change.done()
            assert states(await change) == {me.name: "stale"}
            api.delete_lease(me.name)
            assert await anext(watch) == []
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(follow())


def test_a_watch_yields_nothing_during_an_outage_and_continues_after_it():
    async def follow(plane):
        api = AdminApi(plane, new_namespace_name())
        where = {"kubeconfig": plane.kubeconfig, "namespace": api.namespace, "renew_interval": 1}
        async with (
            asyncio.timeout(120),
            Identity(**where) as me,
            contextlib.aclosing(watch_members(**where)) as watch,
        ):
            assert states(await anext(watch)) == {me.name: "live"}
            change = asyncio.ensure_future(anext(watch))
            await asyncio.to_thread(plane.stop_apiserver)
            await asyncio.sleep(5)  # Long enough for a member to go stale.
            await asyncio.to_thread(plane.start_apiserver)
            await wait_for_renewals(api, 3)
            assert not change.done()
            async with Identity(**where) as other:
                assert states(await change) == {me.name: "live", other.name: "live"}

    with audited_plane() as plane:
        asyncio.run(follow(plane))
