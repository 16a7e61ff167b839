"""`Group` during faults. The processes themselves record what they own, and when."""

import asyncio
import contextlib
import json
import signal
import time

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry

from lease_identity import Group, Identity
from tests.faults.injections import cut_off, pass_on, refuse
from tests.faults.member import INTERVAL
from tests.faults.outages import frozen
from tests.support.clocks import faketime_variables
from tests.support.notes import write_false_note
from tests.support.owners import Owners, keys_that_were, shares_of
from tests.support.waiting import wait_for_value, wait_until

ROSTER, ROSTER_TEXT = "web.owners", "lease-identity/owners"
FAST = INTERVAL / 2
# For a member that must never be late, or must still own its keys well after it is cut off.
SLOW = 2 * INTERVAL


def test_the_records_show_two_owners_and_falling_tokens_if_there_are(api, launcher, tmp_path):
    owners = Owners(api, launcher, tmp_path, FAST)
    for group, style in (("a", "tasks"), ("b", "claims"), ("c", "owns")):
        owners.start(style, group=group)
    wait_until(lambda: len({(one.owner, other.owner) for one, other in owners.overlaps()}) == 6)
    assert owners.falling_tokens()


# Members come and go


def test_a_join_and_a_rolling_restart_lose_no_claim(owners):
    owners.interval = SLOW
    old = [owners.start(style) for style in ("tasks", "owns", "threads")]
    owners.wait_until_shared_by(*old)
    new = [owners.start("claims")]
    owners.wait_until_shared_by(*old, *new)
    # A key that does not have to move keeps its claim.
    staying = shares_of(*old, *new)[0]
    claims = [span.key for span in owners.spans(old[0]) if span.key in staying]
    assert sorted(claims) == sorted(staying)

    everyone = [*old, *new]
    assert old.pop().terminate() == 0  # The new copy came first.
    new.append(owners.start("owns"))  # They overlap.
    assert old.pop().terminate() == 0
    owners.wait_until_shared_by(*old, *new)
    assert old.pop().terminate() == 0  # The old copy goes first.
    new.append(owners.start("threads"))
    owners.wait_until_shared_by(*new)

    assert [keys_that_were("lost", each) for each in (*everyone, *new)] == [set()] * 7


def test_no_key_ever_has_two_owners(api, owners, proxy, proxied):
    far, steady = owners.start("tasks", kubeconfig=proxied), owners.start("claims")
    ahead = owners.start("owns", env=faketime_variables() | {"FAKETIME": "+7200"})
    owners.wait_until_shared_by(far, ahead, steady)

    with cut_off(proxy):
        owners.wait_until_shared_by(ahead, steady)
        wait_until(lambda: keys_that_were("lost", far) >= shares_of(far, ahead, steady)[0])
    late = owners.start("threads")
    with frozen(ahead.pid), frozen(steady.pid):
        owners.wait_until_shared_by(far, late)
    owners.wait_until_shared_by(far, ahead, late, steady)
    assert keys_that_were("lost", steady) >= shares_of(far, ahead, steady)[2]

    late.kill()
    owners.wait_until_shared_by(far, ahead, steady)
    far.send_signal(signal.SIGUSR1)
    owners.wait_until_shared_by(ahead, steady)
    ahead.kill()
    write_false_note(api, ahead.lease_name)
    owners.wait_until_shared_by(steady)


@pytest.mark.parametrize("stable_id", [None, "vm"])
def test_a_crash_loop_takes_nothing_from_healthy_members(api, owners, stable_id):
    owners.interval = SLOW
    healthy = [owners.start("tasks"), owners.start("claims")]
    first = owners.start("tasks", stable_id=stable_id)
    owners.wait_until_shared_by(*healthy, first)
    first.kill()
    began_at, runs = time.monotonic(), []

    def reported():
        leases = (each for each in api.list_leases("web") if "takes-keys" in str(each))
        return {each["spec"]["holderIdentity"] for each in leases}

    def crash_once_more():
        before = reported()
        runs.append(owners.start("owns", stable_id=stable_id))
        wait_until(lambda: reported() - before)
        time.sleep(SLOW / 4)  # How long it runs.
        runs[-1].kill()
        return [*map(owners.keys_of, healthy)]

    wait_for_value(crash_once_more, shares_of(*healthy), 60)
    for _ in range(2):
        assert crash_once_more() == shares_of(*healthy)

    assert owners.spans(*runs) == []
    for member, share in zip(healthy, shares_of(*healthy), strict=True):
        claims = [span.key for span in owners.spans(member) if span.end > began_at]
        assert sorted(claims) == sorted(share)


# The API fails


def late_events(_):
    async def deliver(line, arrived_at):
        await asyncio.sleep(arrived_at + 1.2 * INTERVAL - time.monotonic())
        return line

    return changed_watch(deliver)


def lost_events(own_lease):
    """Its own renewals come back, so the watch seems to work."""

    async def deliver(line, _):
        return line if own_lease.encode() in line else b""

    return changed_watch(deliver)


def changed_watch(deliver):
    async def fault(exchange):
        lines = asyncio.Queue()

        async def receive(reply):
            with contextlib.suppress(Exception):
                async for line in reply.content:
                    lines.put_nowait((line, time.monotonic()))
            lines.put_nowait(None)

        async with await exchange.forward() as reply:
            stream = web.StreamResponse(status=reply.status)
            stream.content_type = reply.content_type
            await stream.prepare(exchange.request)
            receiving = asyncio.create_task(receive(reply))
            try:
                while event := await lines.get():
                    await stream.write(await deliver(*event))
            finally:
                receiving.cancel()
        return stream

    return fault


@pytest.mark.parametrize("fault", [late_events, lost_events])
def test_keys_move_although_a_watch_misleads_a_member(owners, proxy, proxied, fault):
    misled, leaving = owners.start("tasks", kubeconfig=proxied), owners.start("owns")
    owners.wait_until_shared_by(misled, leaving)

    with proxy.injecting(fault(misled.lease_name), "watch") as watches:
        proxy.end_watches()
        wait_until(lambda: watches)
        new = owners.start("claims")
        owners.wait_until_shared_by(misled, leaving, new)
        assert leaving.terminate() == 0
        owners.wait_until_shared_by(misled, new)
        new.kill()
        owners.wait_until_shared_by(misled)


def test_nobody_owns_during_an_outage_and_every_key_has_an_owner_after_it(api, owners):
    members = [owners.start(style) for style in ("tasks", "owns", "threads")]
    owners.wait_until_shared_by(*members)

    with frozen(api.plane.etcd_pid):  # The requests that wait here arrive late.
        owners.wait_until_idle(*members)
    owners.wait_until_shared_by(*members)
    with frozen(api.plane.apiserver_pid):
        owners.wait_until_idle(*members)
        members.pop().kill()
    owners.wait_until_shared_by(*members)


def test_a_member_that_renews_but_cannot_list_gives_its_keys_up(owners, proxy, proxied):
    blind, other = owners.start("owns", kubeconfig=proxied), owners.start("tasks")
    owners.wait_until_shared_by(blind, other)

    with proxy.injecting(refuse(403), "list"):
        owners.wait_until_shared_by(other)
    owners.wait_until_shared_by(blind, other)

    assert "this member owns no keys for now" in blind.log


def test_a_view_says_when_it_is_not_current(api, proxy, proxied):
    where = {"namespace": api.namespace, "renew_interval": INTERVAL}
    registry = CollectorRegistry()

    def exported():
        return {each.name: each.value for kind in registry.collect() for each in kind.samples}

    with Identity(**where, kubeconfig=proxied) as me, Group(identity=me) as group:
        registry.register(group.metrics())
        changes = group.changes()
        assert next(changes)
        with cut_off(proxy):
            while next(changes) is not None:
                pass
            assert (group.members, group.owns("a")) == (None, False)
            assert group.not_current_reason
            assert exported()["lease_identity_view_current"] == 0
            assert "lease_identity_leases" not in exported()
        assert [each.state for each in next(changes)] == ["live"]


def test_the_lease_is_released_even_if_the_drain_is_refused(api, proxy, proxied):
    me = Identity(namespace=api.namespace, renew_interval=INTERVAL, kubeconfig=proxied)
    with me, Group(identity=me) as group:
        group.owns("a")
        wait_until(lambda: "takes-keys" in str(api.get_lease(me.name)))
        with proxy.injecting(refuse(500), "update"):
            me.__exit__()
    wait_for_value(lambda: api.get_lease(me.name), None)


# Members with different intervals


@pytest.fixture
def very_slow(owners, proxied):
    """It is alone. If it is cut off, it owns for longer than a fast member needs to start."""
    founder = owners.start("owns", renew_interval=FAST)  # So that the roster is ready soon.
    owners.wait_until_shared_by(founder)
    assert founder.terminate() == 0
    member = owners.start("tasks", kubeconfig=proxied, renew_interval=2 * SLOW, stable_id="vm")
    owners.wait_until_shared_by(member)
    return member


def test_a_fast_newcomer_waits_for_a_slow_member_that_it_never_saw(api, owners, proxy, very_slow):
    with cut_off(proxy):
        api.delete_lease(very_slow.lease_name)
        owners.wait_until_shared_by(owners.start("claims", renew_interval=FAST))


def test_a_fast_process_waits_for_a_slow_one_with_its_stable_id(owners, proxy, very_slow):
    with cut_off(proxy):
        fast = owners.start("claims", renew_interval=FAST, stable_id="vm")
        owners.wait_until_shared_by(fast)


def test_two_running_processes_with_one_stable_id_take_turns(owners):
    older = owners.start("tasks", stable_id="vm")
    owners.wait_until_shared_by(older)
    newer = owners.start("claims", stable_id="vm", renew_interval=FAST)
    owners.wait_until_shared_by(newer)
    with frozen(newer.pid):
        owners.wait_until_shared_by(older)
    owners.wait_until_idle(newer)
    owners.wait_until_shared_by(older)


# Someone changes the Leases


def roster_text(api):
    return api.get_lease(ROSTER)["metadata"]["annotations"][ROSTER_TEXT]


def put_roster_text(api, text):
    return api.patch_lease(ROSTER, {"metadata": {"annotations": {ROSTER_TEXT: text}}})


def delete_its_lease(api, victim, _):
    api.delete_lease(victim)


def delete_the_roster(api, *_):
    api.delete_lease(ROSTER)


def delete_every_lease(api, *_):
    api.call("DELETE", api.leases_path)


def remove_it_from_the_roster(api, victim, _):
    document = json.loads(roster_text(api))
    del document["members"][victim]
    put_roster_text(api, json.dumps(document))


def put_an_old_text_back(api, _, old):
    put_roster_text(api, old["metadata"]["annotations"][ROSTER_TEXT])


def restore_an_old_backup(api, _, old):
    del old["metadata"]["resourceVersion"], old["metadata"]["uid"]

    def replace():
        api.delete_lease(ROSTER)
        return api.request("POST", api.leases_path, old)[0]

    wait_for_value(replace, 201)  # A member may create it first.


@pytest.mark.parametrize(
    "tamper",
    [
        delete_its_lease,
        delete_the_roster,
        delete_every_lease,
        remove_it_from_the_roster,
        put_an_old_text_back,
        restore_an_old_backup,
    ],
)
def test_the_leases_are_changed_while_a_slow_owner_cannot_notice(
    api, owners, proxy, proxied, tamper
):
    fast = owners.start("claims", renew_interval=FAST)
    owners.wait_until_shared_by(fast)
    old_roster = api.get_lease(ROSTER)
    victim = owners.start("tasks", kubeconfig=proxied, renew_interval=SLOW)
    owners.wait_until_shared_by(fast, victim)

    with cut_off(proxy):
        tamper(api, victim.lease_name, old_roster)
        owners.wait_until_shared_by(fast)


def test_every_lease_is_deleted_while_all_members_run(api, owners):
    members = [owners.start(style) for style in ("tasks", "owns")]
    owners.wait_until_shared_by(*members)

    delete_every_lease(api)
    members.append(owners.start("threads"))

    owners.wait_until_shared_by(*members)


def test_an_unreadable_roster_is_left_alone_until_someone_deletes_it(api, owners):
    members = [owners.start(style) for style in ("tasks", "owns")]
    owners.wait_until_shared_by(*members)

    broken = put_roster_text(api, "{not JSON")
    members.append(owners.start("claims"))
    for each in members:
        each.wait_for_log(f"kubectl delete lease -n {api.namespace} {ROSTER}")
    owners.wait_until_idle(*members)
    time.sleep(3 * INTERVAL)  # An edited roster would be repaired by now.
    assert members.pop(0).terminate() == 0
    assert api.get_lease(ROSTER) == broken
    assert [*map(owners.keys_of, members)] == [set(), set()]

    api.delete_lease(ROSTER)
    owners.wait_until_shared_by(*members)


def test_a_member_that_may_not_use_the_roster_gives_its_keys_up(owners, proxy, proxied):
    async def refuse_the_roster(exchange):
        return await (refuse(403) if exchange.request.path.endswith(ROSTER) else pass_on)(exchange)

    refused, other = owners.start("tasks", kubeconfig=proxied), owners.start("owns")
    owners.wait_until_shared_by(refused, other)

    with proxy.injecting(refuse_the_roster, "get", "update"):
        owners.wait_until_shared_by(other)
        refused.wait_for_log("403 Forbidden")
    owners.wait_until_shared_by(refused, other)
