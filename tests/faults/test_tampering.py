"""Somebody else changes a member's Lease, its namespace or its permissions."""

from tests.faults.fleet import ALL_LIVE, let_it_last
from tests.faults.logs import wait_for_cause, wait_for_recovery
from tests.faults.member import DURATION, INTERVAL
from tests.faults.monitor import Counts
from tests.support.api import RUN_VERBS
from tests.support.leases import GROUP_LABEL, seconds_ago
from tests.support.waiting import wait_until

SOME_LIVE = [Counts(live=n) for n in range(4)]


def test_its_lease_is_deleted(fleet):
    fleet.start()
    victim = fleet.members[0]
    fleet.expect_recreation(victim)
    fleet.monitor.expect(Counts(live=2), ALL_LIVE)

    fleet.api.delete_lease(victim.lease)

    wait_until(lambda: fleet.api.get_lease(victim.lease), 5 * INTERVAL)
    fleet.recovers()
    assert [member.instance.metric("recreations_total") for member in fleet] == [1, 0, 0]
    assert "our Lease was gone; created it again" in victim.instance.log


def test_its_lease_is_edited(fleet):
    fleet.start()
    relabelled, backdated, _ = fleet
    before = {member: fleet.api.get_lease(member.lease) for member in (relabelled, backdated)}
    theirs = {"labels": {"team": "theirs"}, "annotations": {"note": "theirs"}}
    # The server records an edit of renewTime as a renewal.
    fleet.monitor.expect(Counts(live=2), ALL_LIVE)

    fleet.api.patch_lease(relabelled.lease, {"metadata": theirs})
    fleet.api.patch_lease(
        relabelled.lease,
        {
            "metadata": {
                "labels": {GROUP_LABEL: "another", "kubernetes.io/hostname": None},
                "annotations": {"lease-identity/renew-interval": "1h"},
            }
        },
    )
    spec = {"holderIdentity": "intruder", "leaseDurationSeconds": 4, "renewTime": seconds_ago(7200)}
    fleet.api.patch_lease(backdated.lease, {"spec": spec})

    fleet.wait_for_counts(ALL_LIVE)
    let_it_last(2 * INTERVAL)
    fleet.recovers()
    metadata = fleet.api.get_lease(relabelled.lease)["metadata"]
    for part, added in theirs.items():
        assert metadata[part] == before[relabelled]["metadata"][part] | added
    spec = fleet.api.get_lease(backdated.lease)["spec"]
    for field in ("holderIdentity", "leaseDurationSeconds"):
        assert spec[field] == before[backdated]["spec"][field]


def test_the_namespace_is_deleted_and_created_again(fleet, authority):
    for member in fleet:  # A token would be deleted with its ServiceAccount.
        member.use_certificate(authority.issue(member.account.user))
    fleet.start()
    fleet.expect_recreation(*fleet)
    fleet.monitor.expect(*SOME_LIVE)

    fleet.api.delete_namespace()
    with fleet.monitor.not_current():
        let_it_last(DURATION + INTERVAL)
    fleet.api.create_namespace()
    for member in fleet:
        fleet.api.create_account(RUN_VERBS, member.name)

    fleet.recovers()
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "make sure that the namespace exists")


def test_members_with_permission_create_the_namespace_again(fleet, authority):
    for member in fleet:
        member.use_certificate(authority.issue(member.account.user, group="system:masters"))
    fleet.start()
    fleet.expect_recreation(*fleet)
    fleet.monitor.expect(*SOME_LIVE)
    path = f"/api/v1/namespaces/{fleet.api.namespace}"

    fleet.api.call("DELETE", path)
    fleet.api.call("DELETE", fleet.api.leases_path)
    with fleet.monitor.not_current():  # The Leases can be listed, and there are none.
        let_it_last(DURATION + INTERVAL)
    emptied = fleet.api.call("GET", path) | {"spec": {"finalizers": []}}
    fleet.api.call("PUT", f"{path}/finalize", emptied)

    fleet.recovers()
    assert any("created the namespace" in member.instance.log for member in fleet)
    for member in fleet:
        wait_for_recovery(member, "renew the Lease", "being terminated")


def test_a_missing_verb_of_the_view_or_the_collector_is_named(fleet):
    fleet.use_proxy()
    fleet.start()
    no_list, no_watch, _ = fleet
    with_dead = Counts(live=3, expired=1)
    fleet.monitor.expect(ALL_LIVE, with_dead)

    for member, verb in zip(fleet, ("list", "watch", "delete"), strict=True):
        fleet.api.set_verbs(member.account, set(RUN_VERBS) - {verb, "delete"})
    fleet.proxy.end_watches()  # Permissions are checked only when a watch opens.
    dead = fleet.api.create_lease(age=7200)["metadata"]["name"]
    wait_for_cause(no_list, "list the Leases", "the verb 'list' on leases is not granted")
    wait_for_cause(no_watch, "watch the Leases", "the verb 'watch' on leases is not granted")
    for member in fleet:
        wait_for_cause(member, "delete expired Leases", "the verb 'delete' on leases is not")
    let_it_last(3 * INTERVAL)
    for member in fleet:
        fleet.api.set_verbs(member.account, RUN_VERBS)

    fleet.wait_ready()
    wait_until(lambda: fleet.deletions(dead), 5 * INTERVAL)
    fleet.recovers()
    wait_for_recovery(no_list, "list the Leases", "the verb 'list'")
    wait_for_recovery(no_watch, "watch the Leases", "the verb 'watch'")


def test_a_missing_verb_of_the_heartbeat_is_named(fleet):
    """The outage "permissions-removed" covers `update`. These two matter if the Lease is gone."""
    fleet.start()
    missing = dict(zip(fleet, ("get", "create"), strict=False))
    fleet.expect_recreation(*missing)
    fleet.monitor.expect(*SOME_LIVE[1:])

    for member, verb in missing.items():
        fleet.api.set_verbs(member.account, set(RUN_VERBS) - {verb})
        fleet.api.delete_lease(member.lease)
    with fleet.monitor.not_current(missing):
        let_it_last(DURATION + INTERVAL)
    for member in missing:
        fleet.api.set_verbs(member.account, RUN_VERBS)

    fleet.recovers()
    for member, verb in missing.items():
        wait_for_recovery(member, "renew the Lease", f"the verb '{verb}' on leases is not granted")
