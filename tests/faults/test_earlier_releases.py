"""During an upgrade, an earlier release shares a namespace with the present code."""

import json
import time

import pytest

from lease_identity import Group, Identity
from tests.faults.outages import frozen
from tests.support.api import RUN_VERBS
from tests.support.notes import note_of, write_false_note
from tests.support.releases import FORMATS, install_release
from tests.support.waiting import wait_for_value, wait_until

ABOUT = {"pod": "web-0", "address": "web:80", "data": {"version": "2"}, "stats": True}


@pytest.fixture(scope="module", params=FORMATS.values(), ids=lambda commit: commit)
def earlier(request, tmp_path_factory):
    """The prefix under which an earlier release runs."""
    return install_release(request.param, tmp_path_factory.mktemp("release"))


def test_each_counts_and_collects_the_leases_of_the_other(api, start, cli, earlier):
    prefixes = {"earlier": earlier, "present": ()}
    accounts = {name: api.create_account(RUN_VERBS, name) for name in prefixes}
    timings = {"renew_interval": "1s", "lease_duration": "5s"}

    def run(release, group, **flags):
        kubeconfig, prefix = accounts[release].kubeconfig, prefixes[release]
        flags |= ABOUT if release == "present" else {}
        return start(kubeconfig=kubeconfig, prefix=prefix, group=group, **timings, **flags)

    def members(release, group):
        document = json.loads(
            cli("status", prefix=prefixes[release], group=group, output="json").stdout
        )
        changing = {"ageSeconds": None, "renewTime": None}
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
    assert note_of(api, holder.lease_name), "that release keeps annotations that it does not know"


def test_wait_reads_its_labels_and_it_is_given_no_keys(api, start, cli, earlier):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "renew_interval": 1}
    with Identity(**where, stable_id="vm") as predecessor:
        pass
    # As a crash would leave them. The successor keeps annotations that it does not know.
    takes_keys = {"lease-identity/takes-keys": "true", "lease-identity/written-by": "predecessor"}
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
