import time
from datetime import datetime

from tests.support.api import new_namespace_name
from tests.support.collection import LONG_AGO, name_of, outlast_a_collection
from tests.support.waiting import wait_for_value, wait_until


def test_upstreams_cases(api, start):
    elsewhere = api.in_namespace(new_namespace_name())
    elsewhere.create_namespace()
    foreign = name_of(elsewhere.create_lease(age=LONG_AGO))
    expired = name_of(api.create_lease(age=LONG_AGO))
    staying = {
        name_of(api.create_lease(age=120)),
        name_of(api.create_lease(age=LONG_AGO, group=None)),
        name_of(api.create_lease(age=LONG_AGO, group="another")),
    }
    instance = start().wait_ready()
    assert instance.metric("leases", state="expired") == 1
    assert instance.metric("leases", state="stale") == 1
    assert 3595 < instance.metric("max_overdue_seconds") < 3660

    outlast_a_collection(api)
    wait_for_value(api.lease_names, staying | {instance.lease_name})
    assert elsewhere.lease_names() == {foreign}
    instance.wait_for_log(f"Lease {expired} is expired: .* will be deleted in about [34]s")
    instance.wait_for_log(f"deleted Lease {expired}: expired, last renewed 120m ago, duration 1h")


def test_a_lease_that_is_back_dated_later_is_collected(api, start):
    name = name_of(api.create_lease())
    start().wait_ready()
    outlast_a_collection(api)
    api.renew_lease(name, age=LONG_AGO)
    wait_until(lambda: api.get_lease(name) is None)


def test_a_restart_makes_a_new_lease_and_the_old_one_is_collected(api, start):
    first = start().wait_ready()
    first.kill()
    second = start().wait_ready()
    assert second.lease_name != first.lease_name
    wait_for_value(api.lease_names, {second.lease_name})


def test_collection_switched_off_and_on_again(api, start):
    expired = name_of(api.create_lease(age=LONG_AGO))
    off = start(gc="off").wait_ready()
    start(group="control").wait_ready()
    outlast_a_collection(api, group="control")
    assert api.get_lease(expired)
    assert (off.metric("gc_active"), off.metric("leases", state="expired")) == (0, 1)
    assert "will not be deleted by this instance" in off.log

    off.terminate()
    on = start().wait_ready()
    wait_for_value(lambda: api.lease_names("kube-apiserver"), {on.lease_name})
    assert on.metric("gc_active") == 1


def test_a_dry_run_names_each_lease_once_and_deletes_none(api, start):
    expired = api.create_leases(12, age=LONG_AGO)
    instance = start(gc="dry-run").wait_ready()
    wait_for_value(lambda: instance.metric("gc_deletions_total", result="dry_run"), 12)
    api.patch_lease(expired[0], {"metadata": {"labels": {"edited": "yes"}}})
    expired.append(name_of(api.create_lease(age=LONG_AGO)))
    instance.wait_for_log(f"would delete Lease {expired[-1]}")

    assert [instance.log.count(f"would delete Lease {name}") for name in expired] == [1] * 13
    assert instance.metric("gc_deletions_total", result="dry_run") == 13
    assert api.audit(verb="delete") == []


def test_three_instances_race_over_200_leases(api, start):
    # The interval is also a DELETE's deadline, and the first 48 each need a TLS handshake.
    instances = [start(renew_interval="2s", lease_duration="8s") for _ in range(3)]
    for instance in instances:
        instance.wait_ready()
    unexpired = set(api.create_leases(5))
    api.create_leases(200, age=LONG_AGO)

    wait_for_value(api.lease_names, unexpired | {each.lease_name for each in instances})
    wait_for_value(
        lambda: sum(each.metric("gc_deletions_total", result="deleted") for each in instances), 200
    )
    for instance in instances:
        assert instance.metric("gc_deletions_total", result="failed") == 0
        assert instance.metric("recreations_total") == 0
        assert "ERROR" not in instance.log
        assert "cannot" not in instance.log
        assert len(instance.log.splitlines()) < 100, "deletions are summed up"


def test_the_timetable_of_a_crash(api, start):
    interval, duration = 1, 8
    timings = {"renew_interval": interval, "lease_duration": duration}
    survivor, victim = start(**timings), start(**timings)
    survivor.wait_ready()
    wait_for_value(lambda: survivor.metric("leases", state="live"), 2)

    victim.kill()
    killed_at = time.monotonic()
    wait_for_value(lambda: survivor.metric("leases", state="live"), 1)
    assert time.monotonic() - killed_at <= 6 * interval
    renewed = datetime.fromisoformat(api.get_lease(victim.lease_name)["spec"]["renewTime"])

    (deletion,) = wait_until(lambda: api.audit(verb="delete"))
    assert (deletion.name, deletion.status) == (victim.lease_name, 200)
    assert duration <= (deletion.received - renewed).total_seconds() <= duration + 2 * interval


def test_a_lease_shorter_than_six_intervals_gets_six(api, start):
    interval = 1
    survivor = start(renew_interval=interval).wait_ready()
    victim = start("hold", renew_interval=interval, lease_duration=4, release=False).wait_ready()
    victim.terminate()
    renewed = datetime.fromisoformat(api.get_lease(victim.lease_name)["spec"]["renewTime"])

    (deletion,) = wait_until(lambda: api.audit(verb="delete"))
    assert 6 * interval <= (deletion.received - renewed).total_seconds() <= 8 * interval
    assert survivor.running
