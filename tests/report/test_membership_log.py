import json

from tests.support.leases import OURS, seconds_ago
from tests.support.notes import DOWN
from tests.support.waiting import wait_until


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
