import pytest

from lease_identity.lease import naming
from lease_identity.lease.down_note import DownNote
from lease_identity.report.rules import ChangeTracker, down_event, event_for
from tests.support.values import lease, make_profile
from tests.support.views import current, new_view

CRASH = DownNote("OOMKilled", "exit code 137", ended=True)


def events_of(*lists):
    """The Events of an instance that sees these (time, Lease) pairs."""
    view, feed = new_view()
    tracker, events = ChangeTracker(view), []
    for now, value in lists:
        feed.list(now, value.resource_version, value)
        events += filter(None, map(event_for, tracker.update(current(view))))
    return events


def names(events):
    return [event.name_on(event.subjects[0]) for event in events]


def test_one_event_for_each_fall_and_each_return():
    events = events_of(
        (0, lease()),
        (25, lease()),
        (50, lease()),
        (51, lease(version=2, down=CRASH)),
        (60, lease(version=3, renewed=60)),
        (61, lease(version=4, renewed=60, down=CRASH)),
    )
    assert [event.reason for event in events] == ["MemberDown", "MemberBack", "MemberDown"]
    assert events[2].note.endswith("is down: OOMKilled (exit code 137)")
    assert len(set(names(events))) == 3


def test_instances_that_see_it_at_different_times_give_it_one_name():
    early = events_of((0, lease()), (25, lease()), (50, lease()))
    late = events_of((300, lease(version=2, down=CRASH)))
    assert names(early) == names(late) != []


def test_an_old_fall_is_not_posted_again_after_the_api_has_dropped_its_event():
    assert events_of((3000, lease())) == []


@pytest.mark.parametrize("pod", ["p", "p" * 199 + "." + "p" * 53])
def test_the_api_accepts_the_name_and_the_note(pod):
    down = DownNote("Stopped", "\U0001f4a5\n" * 300, ended=True)
    event = down_event(lease(profile=make_profile("ns", pod=pod), down=down))
    assert naming.is_object_name(names([event])[0])
    assert len(event.note.encode()) <= 1024
    assert (event.type, event.note.isprintable()) == ("Normal", True)
