"""The notes that a holder writes itself, and notes that are false."""

import asyncio
import contextlib
import json
import socket
import time
from datetime import datetime

import pytest

from lease_identity import Group, Identity, list_members
from tests.faults.injections import pass_on, refuse
from tests.faults.member import Member
from tests.faults.outages import frozen
from tests.hold.probed_servers import answering, raw_server
from tests.support.api import HOLD_VERBS
from tests.support.collection import outlast_a_collection
from tests.support.launcher import INTERVAL
from tests.support.members_api import MembersApi
from tests.support.notes import note_of, note_writes, write_false_note
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value, wait_until

LIVE = ("live", None, False)


@pytest.fixture
def members(start):
    members = MembersApi()
    start("run", group="operators", watch_group="web", members_listen=members.address).wait_ready()
    return members


@pytest.fixture
def port():
    return free_port()


def serving(port):
    return contextlib.closing(socket.create_server(("127.0.0.1", port), backlog=512))


@pytest.fixture
def behind_proxy(api, proxy, tmp_path):
    member = Member("holder", api, tmp_path)
    member.cluster = {"server": proxy.url, "certificate-authority": str(proxy.ca_file)}
    return member.write_kubeconfig()


def test_a_clean_stop_says_so_and_the_successor_leaves_nothing_of_it(api, start, members):
    flags = {"group": "web", "stable_id": "vm", "renew_interval": "10m", "lease_duration": "1h"}
    flags["kubeconfig"] = api.create_account(HOLD_VERBS).kubeconfig
    about = {"pod": "web-0", "pod_uid": "1", "address": "web:80", "data": {"a": "1"}, "stats": True}
    first = start("hold", **flags, **about).wait_ready()
    name = first.lease_name
    assert first.terminate() == 0
    wait_for_value(lambda: members.verdict(name), ("stale", "Stopped", True))
    assert members.member(name)["stats"]["linux"]["workingSetBytes"] > 2**20
    outlast_a_collection(api, group="web")

    start("hold", **flags)

    wait_for_value(lambda: members.verdict(name), LIVE)
    assert members.member(name)["leaseTransitions"] == 1
    annotations = api.get_lease(name)["metadata"]["annotations"]
    assert annotations.keys() == {"lease-identity/hostname", "lease-identity/renew-interval"}


def test_a_displaced_process_writes_no_note_on_its_successors_lease(api, start):
    slow = {"stable_id": "vm", "renew_interval": "10m", "lease_duration": "1h"}
    older = start("hold", **slow).wait_ready()
    start("hold", **slow).wait_ready()
    assert older.terminate() == 0
    assert note_of(api, older.lease_name) is None


def test_a_stop_during_an_outage_says_that_there_is_no_note(api, start, proxy, behind_proxy):
    holder = start("hold", release=False, kubeconfig=behind_proxy).wait_ready()
    with proxy.injecting(refuse(500)):
        assert holder.terminate() == 0
    assert "cannot write the note Stopped" in holder.log


def test_by_default_a_failing_probe_gives_its_reason_only_when_stale(api, start, members, port):
    with serving(port):
        holder = start("hold", group="web", probe=f"tcp://127.0.0.1:{port}", lease_duration="1h")
        name = holder.wait_ready().lease_name
    wait_for_value(lambda: members.verdict(name), ("stale", "ProbeFailed", False))
    note, (write,) = note_of(api, name), wait_until(lambda: note_writes(api, name))
    assert "refused" in note["message"]
    silence = write.received - datetime.fromisoformat(note["renewTime"])
    assert silence.total_seconds() >= 4 * INTERVAL

    with serving(port):
        wait_for_value(lambda: members.verdict(name), LIVE)
        assert note_of(api, name) is None


def test_probe_failures_shortens_it_and_the_note_is_retried(api, start, proxy, behind_proxy, port):
    async def refuse_notes(exchange):
        return await (refuse(500) if exchange.request.query else pass_on)(exchange)

    flags = {"probe": f"tcp://127.0.0.1:{port}", "probe_failures": 3, "kubeconfig": behind_proxy}
    with serving(port):
        holder = start("hold", renew_interval="3s", lease_duration="1h", **flags).wait_ready()
    with proxy.injecting(refuse_notes, "update"):
        holder.wait_for_log("cannot write the note ProbeFailed")
        # The probe fails once a second, so the default would take 9 failures or more.
        assert 3 <= holder.metric("probes_total", result="failure") < 9
    assert wait_until(lambda: note_of(api, holder.lease_name))["reason"] == "ProbeFailed"


def test_a_failing_probe_does_not_replace_the_kubelets_reason(api, start, port):
    with serving(port):
        holder = start("hold", probe=f"tcp://127.0.0.1:{port}", renew_interval="1s").wait_ready()
    holder.wait_for_log("renewals are paused")
    write_false_note(api, holder.lease_name)
    wait_until(lambda: holder.metric("probes_total", result="failure") > 7)
    assert note_of(api, holder.lease_name)["reason"] == "False"


def test_false_notes_cost_a_renewing_holder_nothing(api, start, members):
    holder = start("hold", group="web").wait_ready()
    name = holder.lease_name
    with frozen(holder.pid):
        uid = write_false_note(api, name)["metadata"]["uid"]
        wait_for_value(lambda: members.verdict(name), ("stale", "False", True))
    wait_for_value(lambda: members.verdict(name), LIVE)

    control = api.create_lease(group="web", age=7200)["metadata"]["name"]
    wait_until(lambda: write_false_note(api, name) and api.get_lease(control) is None)
    assert api.get_lease(name)["metadata"]["uid"] == uid
    assert api.audit(verb="delete", name=name) == []


def test_a_renewal_rests_on_a_fresh_probe(api, members, port):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "group": "web"}
    me = Identity(**where, renew_interval="10m", probe=f"tcp://127.0.0.1:{port}")
    with serving(port) as server, me:
        server.close()
        write_false_note(api, me.name)

        me.update(data={"sent": "at once"})

        wait_for_value(lambda: me.state, "paused")
        wait_for_value(lambda: members.verdict(me.name), ("stale", "False", True))


def test_a_drain_is_announced_although_the_probe_fails(api, port):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace}
    me = Identity(**where, renew_interval="10m", probe=f"tcp://127.0.0.1:{port}")

    def has_joined(lease):
        """Until then, each step of the join changes the key report, and so renews the Lease."""
        report = json.loads(lease["metadata"]["annotations"].get("lease-identity/keys", "{}"))
        return report.get("epoch") and report["unownedSeconds"] is not None

    with serving(port) as server, me, Group(identity=me):
        joined = wait_until(lambda: api.get_lease(me.name), satisfies=has_joined)
        server.close()

        me.drain()

        wait_until(lambda: "lease-identity/draining" in str(api.get_lease(me.name)))
        assert api.get_lease(me.name)["spec"] == joined["spec"]


def test_a_slow_probe_is_no_wrong_clock_and_loses_no_race_with_edits(api, start):
    def slow(peer):
        time.sleep(3.2)
        with contextlib.suppress(AssertionError):  # There is no Lease at first.
            api.patch_lease(holder.lease_name, {"metadata": {"labels": {"at": str(time.time())}}})
        answering(200)(peer)

    with raw_server(slow) as port:
        timings = {"renew_interval": "5s", "lease_duration": "1h", "probe_timeout": "5s"}
        holder = start("hold", probe=f"http://127.0.0.1:{port}", **timings)
        holder.wait_ready()
        wait_until(lambda: holder.metric("renewals_total", result="success") >= 2)
        (member,) = asyncio.run(
            list_members(kubeconfig=api.plane.kubeconfig, namespace=api.namespace)
        )
    assert member.clock_offset_seconds > -2
