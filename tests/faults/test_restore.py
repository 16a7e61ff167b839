"""etcd is restored from a backup, so every resourceVersion goes backwards."""

from tests.faults import etcd
from tests.faults.fleet import LONG, let_it_last
from tests.faults.member import DURATION
from tests.faults.monitor import Counts
from tests.faults.outages import apiserver_killed


def test_etcd_is_restored_from_a_backup(fleet, control_plane, tmp_path):
    api = fleet.api
    returning = api.create_lease(age=600)["metadata"]["name"]
    at_the_backup = Counts(live=3, stale=1)
    fleet.start(at_the_backup)
    etcd.take_backup(control_plane, tmp_path / "backup")

    later = Counts(live=3, stale=2)
    fleet.monitor.expect(Counts(live=3), at_the_backup, later)
    # The restored etcd will not reach these versions. The members see such a high version only in
    # their watches, unless a periodic LIST happens before the outage.
    api.create_leases(300, group="other")
    api.delete_lease(returning)
    api.create_leases(2, age=600)
    fleet.wait_for_counts(later)
    fleet.monitor.expect(later)
    version_before = _version(api)

    with apiserver_killed(fleet):
        etcd.restore(control_plane, tmp_path / "backup")
        let_it_last(DURATION)
        fleet.monitor.expect(at_the_backup)

    fleet.recovers(at_the_backup)
    assert _version(api) < version_before
    assert api.lease_names() == {returning, *(member.lease for member in fleet)}


def test_etcd_is_restored_under_a_running_apiserver(fleet, control_plane, tmp_path):
    """The apiserver's watch cache stays in the past, and answers every LIST."""
    etcd.require_lists_from_the_cache(control_plane)
    fleet.start()
    etcd.take_backup(control_plane, tmp_path / "backup")
    fleet.api.create_leases(1000, group="other")  # The restored etcd will not reach these versions.
    fleet.most_repeats = 3

    try:
        etcd.restore(control_plane, tmp_path / "backup")
        for member in fleet:
            member.instance.wait_for_log("restored from a backup, restart the apiservers", 60)
        with fleet.monitor.not_current():
            let_it_last(LONG)
        for member in fleet:
            assert "without our latest renewal" in member.instance.get("/readyz")[1]
    finally:
        control_plane.stop_apiserver()
        control_plane.start_apiserver()
    fleet.recovers()


def _version(api) -> int:
    return int(api.call("GET", api.leases_path)["metadata"]["resourceVersion"])
