"""Which note the status of a pod proves. Times are seconds after EPOCH, by the node's clock."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lease_identity.lease.down_note import DownNote
from lease_identity.pods.rules.status import read_pod
from lease_identity.pods.rules.terminations import note_to_write
from tests.support import pods
from tests.support.pods import BACKING_OFF, container_status
from tests.support.values import EPOCH, lease, make_profile, seeded

ENDED = DownNote("OOMKilled", "exit code 137", ended=True)
MAY_RETURN = ENDED._replace(ended=False)


def running(since):
    return pods.running(EPOCH + since)


def terminated(started, finished, *outcome):
    return pods.terminated(EPOCH + started, EPOCH + finished, *outcome)


def pod(phase="Running", deleting=False, **containers):
    statuses = [container_status(name, *states) for name, states in containers.items()]
    metadata = {"uid": "u", "deletionTimestamp": "soon" if deleting else None}
    status = {
        "phase": phase,
        "containerStatuses": statuses[:1],
        "initContainerStatuses": statuses[1:],
    }
    return read_pod({"metadata": metadata, "status": status})


def held(acquired=105.0, renewed=195.0, down=None, **profile):
    profile = make_profile("ns", **{"pod": "p", "pod_uid": "u", "container": "app"} | profile)
    acquire_time = datetime.fromtimestamp(EPOCH + acquired, UTC).isoformat()
    return lease(renewed=renewed, acquire_time=acquire_time, profile=profile, down=down)


def sidecar(**fields):
    return held(container="identity", server_container="app", **fields)


CRASH = terminated(100, 200)


@pytest.mark.parametrize("app", [[CRASH], [BACKING_OFF, CRASH], [running(201), CRASH]])
def test_the_run_that_acquired_the_lease_has_ended(app):
    assert note_to_write(held(), pod(app=app)) == ENDED


def test_each_run_gives_its_own_reason():
    twice = pod(app=[terminated(201, 300, "Error", 1), CRASH])
    assert note_to_write(held(), twice) == ENDED
    assert note_to_write(held(205, 295), twice) == DownNote("Error", "exit code 1", ended=True)
    assert note_to_write(held(5, 95), twice) is None


@pytest.mark.parametrize(
    ("held_lease", "app"),
    [
        (held(), [running(100)]),
        (held(205, 215), [running(201), CRASH]),
        (held(205, 215), [CRASH]),
        (held(200.9, 200.9), [CRASH]),
        (held(150, 160), [running(140), CRASH]),
        (held(renewed=201), [CRASH]),
        (held(pod_uid="another"), [CRASH]),
        (held(pod_uid=None), [CRASH]),
        (held(container="another"), [CRASH]),
        (held(), [terminated(100, 200, "ContainerStatusUnknown")]),
        (held(), [terminated(-EPOCH, 200, "StartError")]),
        (held(down=DownNote("Stopped", "", ended=True)), [CRASH]),
    ],
    ids=[
        "it is running",
        "the next run holds it",
        "a run that is not reported yet holds it",
        "the same, in the second of the crash",
        "the next run holds it, and the clock was set back",
        "it was renewed afterwards",
        "another pod has the name",
        "the Lease has no uid",
        "another container",
        "the kubelet has lost the container",
        "the next run could not start",
        "it has a note",
    ],
)
def test_no_note(held_lease, app):
    assert note_to_write(held_lease, pod(app=app)) is None


@pytest.mark.parametrize(
    "status",
    [pod(app=[running(201), CRASH]), pod(app=[BACKING_OFF, CRASH]), pod("Failed", app=[CRASH])],
)
def test_a_crash_in_the_second_of_joining_gets_its_note_once_that_is_certain(status):
    assert note_to_write(held(200.1, 200.1), status) == ENDED


def test_the_container_may_be_left_out_only_if_there_is_no_other():
    assert note_to_write(held(container=None), pod(app=[CRASH])) == ENDED
    assert note_to_write(held(container=None), pod(app=[CRASH], other=[running(1)])) is None


@settings(seeded, max_examples=500)
@given(
    st.lists(st.sampled_from([0.05, 0.3, 0.7, 1.2, 30]), min_size=6, max_size=6),
    st.sampled_from(["terminated", "running"]),
)
def test_an_earlier_crash_never_marks_a_restarted_holder(steps, shown):
    started, finished, restarted, acquired, renewed = (100 + sum(steps[:n]) for n in range(2, 7))
    crash = terminated(started, finished)
    status = pod(app=[crash] if shown == "terminated" else [running(restarted), crash])
    assert note_to_write(held(acquired, renewed), status) is None


@pytest.mark.parametrize("app", [[CRASH], [BACKING_OFF, CRASH], [running(201), CRASH]])
def test_a_sidecars_server_has_terminated_since_the_last_renewal(app):
    status = pod(app=app, identity=[running(90)])
    assert note_to_write(sidecar(), status) == MAY_RETURN
    assert note_to_write(sidecar(down=DownNote("ProbeFailed", "", False)), status) == MAY_RETURN
    assert note_to_write(sidecar(down=MAY_RETURN), status) is None
    assert note_to_write(sidecar(renewed=205), status) is None


def test_a_server_that_was_back_for_the_last_renewal_gets_no_note():
    status = pod(app=[running(200), CRASH], identity=[running(90)])
    assert note_to_write(sidecar(renewed=200.9), status) is None


def test_a_sidecars_own_crash_does_not_end_its_server():
    assert note_to_write(sidecar(), pod(app=[running(100)], identity=[CRASH])) is None


def test_a_sidecars_member_has_ended_only_when_the_pod_has_finished():
    last = [terminated(90, 230, "Error")]
    assert note_to_write(sidecar(), pod(app=[CRASH], identity=last)) == MAY_RETURN
    finished = pod("Failed", app=[CRASH], identity=last)
    assert note_to_write(sidecar(down=MAY_RETURN), finished) == ENDED
    assert note_to_write(sidecar(renewed=225), finished) == ENDED
    assert note_to_write(sidecar(renewed=235), finished) is None


def test_a_pod_that_was_failed_on_a_lost_node_proves_nothing():
    lost = pod("Failed", deleting=True, app=[running(100)], identity=[running(90)])
    assert (note_to_write(held(), lost), note_to_write(sidecar(), lost)) == (None, None)


def test_a_server_that_stops_cleanly_in_a_rollout_gets_no_note_but_a_killed_one_does():
    def note(*outcome):
        status = pod(deleting=True, app=[terminated(100, 200, *outcome)], identity=[running(90)])
        return note_to_write(sidecar(), status)

    assert (note("Completed", 0), note("Error", 143), note()) == (None, None, MAY_RETURN)
