import json

from lease_identity.lease.profile import Profile
from lease_identity.report.rules import ChangeTracker
from tests.support.leases import OURS, seconds_ago
from tests.support.notes import DOWN
from tests.support.values import lease
from tests.support.views import current, new_view
from tests.support.waiting import wait_until


def test_taking_keys_is_a_change_for_watchers_but_not_for_the_log_and_the_events():
    view, feed = new_view()
    tracker = ChangeTracker(view)
    feed.list(0, 1, lease())
    tracker.update(before := current(view))

    feed.event(1, lease(version=2, profile=Profile(takes_keys=True)))

    assert not (after := current(view)).has_members_of(before)
    assert [each.members()[0].takes_keys for each in (before, after)] == [False, True]
    assert tracker.update(after) == []


def test_the_line_for_many_stale_members_warns_only_of_those_that_did_not_stop_cleanly(api, start):
    renewed = seconds_ago(600)
    for reason, count in (("Stopped", 11), ("OOMKilled", 12)):
        note = json.dumps({"renewTime": renewed, "reason": reason, "ended": True})
        api.create_leases(count, renew_time=renewed, annotations=OURS | {DOWN: note})
    observer = start("observe", log_format="json")
    wait_until(lambda: observer.events.count("stale") == 2, 10)
    lines = [json.loads(line) for line in observer.log.splitlines() if '"stale"' in line]
    assert {each["level"].lower(): each["message"] for each in lines} == {
        "info": "11 members are stale",
        "warning": "12 members are stale",
    }
