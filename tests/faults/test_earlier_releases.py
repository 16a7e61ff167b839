"""During an upgrade, an earlier release shares a namespace with the present code."""

import json
import time

import pytest

from lease_identity import Group, Identity
from tests.faults.outages import frozen
from tests.support.api import RUN_VERBS
from tests.support.collection import outlast_a_collection
from tests.support.notes import note_of, write_false_note
from tests.support.records import plant_roster, write_record
from tests.support.releases import FORMATS, RELEASED, install_release
from tests.support.waiting import wait_for_value, wait_until

ABOUT = {"pod": "web-0", "address": "web:80", "data": {"version": "2"}, "stats": True}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """The prefix under which the latest release runs."""
    return install_release(RELEASED, tmp_path_factory.mktemp("release"))


def test_each_counts_and_collects_the_leases_of_the_other(api, start, cli, earlier):
    prefixes = {"earlier": earlier, "present": ()}
    accounts = {name: api.create_account(RUN_VERBS, name) for name in prefixes}
    timings = {"renew_interval": "1s", "lease_duration": "5s"}

    def run(release, group, **flags):
        kubeconfig, prefix = accounts[release].kubeconfig, prefixes[release]
        flags |= ABOUT
        return start(kubeconfig=kubeconfig, prefix=prefix, group=group, **timings, **flags)

    def members(release, group):
        document = json.loads(
            cli("status", prefix=prefixes[release], group=group, output="json").stdout
        )
        changing = dict.fromkeys(("ageSeconds", "renewTime", "stats"))
        return [member | changing for member in document["members"]]

    # A group for each direction, named after the release that survives in it.
    others = {"earlier": "present", "present": "earlier"}
    survivors = {name: run(name, group=name) for name in others}
    victims = {name: run(other, group=name, label={"zone": "a"}) for name, other in others.items()}
    for instance in (*survivors.values(), *victims.values()):
        instance.wait_ready(60)
        wait_for_value(lambda instance=instance: instance.metric("leases", state="live"), 2)
    for group in others:
        pairs = [*zip(members("earlier", group), members("present", group), strict=True)]
        assert [old.items() <= new.items() for old, new in pairs] == [True, True]

    for victim in victims.values():
        victim.kill()
    wait_for_value(api.lease_names, {each.lease_name for each in survivors.values()})
    for name, victim in victims.items():
        (deletion,) = wait_until(lambda v=victim: api.audit(verb="delete", name=v.lease_name))
        assert (deletion.user, deletion.status) == (accounts[name].user, 200)
        assert not api.audit(verb="delete", name=survivors[name].lease_name)


def only_member(cli, **flags):
    (member,) = json.loads(cli("status", output="json", **flags).stdout)["members"]
    return member


def test_its_renewal_cancels_a_note_and_its_takeover_hides_our_data(api, start, cli, earlier):
    assert start("hold", stable_id="vm", **ABOUT).wait_ready().terminate() == 0
    holder = start("hold", stable_id="vm", prefix=earlier, lease_duration="1h").wait_ready()
    member = only_member(cli)
    assert (member["reason"], member["data"], member["pod"]) == (None, {}, None)

    with frozen(holder.pid):
        write_false_note(api, holder.lease_name)
        assert only_member(cli)["reason"] == "False"
    wait_for_value(lambda: only_member(cli)["state"], "live")
    assert only_member(cli)["reason"] is None


@pytest.mark.parametrize("first", ["earlier", "present"])
def test_each_reads_what_the_other_publishes_after_a_takeover(start, cli, earlier, first):
    prefixes = [earlier, ()] if first == "earlier" else [(), earlier]
    assert start("hold", stable_id="vm", prefix=prefixes[0], **ABOUT).wait_ready().terminate() == 0
    start("hold", stable_id="vm", prefix=prefixes[1], data={"version": "3"}).wait_ready()
    assert [only_member(cli, prefix=each)["data"] for each in prefixes] == [{"version": "3"}] * 2


def test_a_takeover_removes_the_labels_that_it_left(api, start, cli, earlier):
    predecessor = start("hold", stable_id="vm", label={"version": "2"}, prefix=earlier)
    assert predecessor.wait_ready().terminate() == 0
    start("hold", stable_id="vm").wait_ready()
    assert only_member(cli)["labels"] == {}
    assert "written-by" not in str(api.get_lease(predecessor.lease_name))


@pytest.mark.parametrize("commit", FORMATS.values())
def test_leases_in_an_earlier_format_are_read_counted_and_collected(
    api, start, cli, tmp_path, commit
):
    flags = {"prefix": install_release(commit, tmp_path), "label": {"version": "1"}}
    holder = start("hold", hostname="old host", stable_id="vm", **flags).wait_ready()
    member = only_member(cli)
    assert (member["state"], member["hostname"]) == ("live", "old host")
    assert cli("wait", "--timeout=0", all={"version": "1"}).returncode == 0
    collector = start().wait_ready()
    wait_for_value(lambda: collector.metric("leases", state="live"), 2)

    holder.kill()

    wait_for_value(api.lease_names, {collector.lease_name})


def test_wait_reads_its_labels_and_it_is_given_no_keys(api, start, cli, earlier):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "renew_interval": 1}
    with Identity(**where, stable_id="vm") as predecessor:
        pass
    takes_keys = {"lease-identity/takes-keys": "true"}  # As a crash would leave it.
    api.patch_lease(predecessor.name, {"metadata": {"annotations": takes_keys}})
    start("hold", stable_id="vm", label={"version": "1"}, prefix=earlier).wait_ready()

    with Identity(**where, data={"version": "2"}) as me, Group(identity=me) as group:
        result = cli("wait", "--timeout=0", all={"version": "2"})
        assert (result.returncode, "has version=1, not 2" in result.stderr) == (1, True)
        wait_until(lambda: all(group.owns(str(key)) for key in range(50)))


def test_it_does_not_take_a_note_for_a_renewal(api, start, cli, earlier):
    slow = {"renew_interval": "10m", "lease_duration": "1h"}
    holder = start("hold", release=False, **slow).wait_ready()
    time.sleep(6)  # The age that the Lease must keep.
    assert holder.terminate() == 0
    assert note_of(api, holder.lease_name)["reason"] == "Stopped"

    # A holder's clock could give the same age. Only the stamp can be mistaken for a renewal.
    lease = api.get_lease(holder.lease_name)["metadata"]
    (stamp,) = (each["time"] for each in lease["managedFields"] if "f:spec" in each["fieldsV1"])
    assert stamp <= lease["creationTimestamp"]
    assert only_member(cli, prefix=earlier)["ageSeconds"] >= 4


def test_it_is_reported_but_not_collected_and_it_leaves_the_record_alone(api, start, earlier):
    record, roster = write_record(api, {"version": "2"}), plant_roster(api)
    old = start(
        group="web", all_groups=True, data={"version": "1"}, lease_duration="1h", prefix=earlier
    ).wait_ready()
    new = start(group="web", data={"version": "2"}, events=True).wait_ready()

    wait_for_value(lambda: new.metric("unmet_members"), 1)
    wait_until(lambda: "RequirementsNotMet" in [each["reason"] for each in api.events()])
    outlast_a_collection(api, group="web")

    wait_for_value(lambda: old.metric("leases", state="invalid"), 0)
    assert api.get_lease("web.requirements") == record
    assert api.get_lease("web.owners") == roster
    assert not api.audit(verb="delete", name=old.lease_name)
