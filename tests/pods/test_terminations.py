"""Which note the status of a pod proves. Times are seconds after EPOCH, by the node's clock."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lease_identity.lease.down_note import DownNote
from lease_identity.pods.rules.status import read_pod
from lease_identity.pods.rules.terminations import note_to_write
from lease_identity.view.rules.state import observe
from tests.support import pods
from tests.support.pods import BACKING_OFF, container_status
from tests.support.values import EPOCH, at, lease, make_profile, seeded

ENDED = DownNote("OOMKilled", "exit code 137", ended=True)
MAY_RETURN = ENDED._replace(ended=False)
SEEN_AT = 1000


def running(since):
    return pods.running(EPOCH + since)


def terminated(started, finished, *outcome):
    return pods.terminated(EPOCH + started, EPOCH + finished, *outcome)


def pod(phase="Running", deleting=False, metadata=None, status=None, **containers):
    statuses = [container_status(name, *states) for name, states in containers.items()]
    metadata = {"uid": "u", "deletionTimestamp": "soon" if deleting else None, **(metadata or {})}
    status = {
        "phase": phase,
        "containerStatuses": statuses[:1],
        "initContainerStatuses": statuses[1:],
        **(status or {}),
    }
    return read_pod(pods.pod_document(status=status, **metadata), SEEN_AT)


def note_for(held_lease, observed_pod, silent_for=0):
    now = held_lease.renewed - EPOCH
    return note_to_write(observe(held_lease, None, at(now), 10), observed_pod, now + silent_for)


def held(acquired=105.0, renewed=195.0, down=None, **profile):
    profile = make_profile("ns", **{"pod": "p", "pod_uid": "u", "container": "app"} | profile)
    acquire_time = datetime.fromtimestamp(EPOCH + acquired, UTC).isoformat()
    return lease(renewed=renewed, acquire_time=acquire_time, profile=profile, down=down)


def sidecar(**fields):
    return held(container="identity", server_container="app", **fields)


CRASH = terminated(100, 200)


@pytest.mark.parametrize("app", [[CRASH], [BACKING_OFF, CRASH], [running(201), CRASH]])
def test_the_run_that_acquired_the_lease_has_ended(app):
    assert note_for(held(), pod(app=app)) == ENDED


def test_each_run_gives_its_own_reason():
    twice = pod(app=[terminated(201, 300, "Error", 1), CRASH])
    assert note_for(held(), twice) == ENDED
    assert note_for(held(205, 295), twice) == DownNote("Error", "exit code 1", ended=True)
    assert note_for(held(5, 95), twice)[::2] == ("Restarted", True)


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
    assert note_for(held_lease, pod(app=app)) is None


@pytest.mark.parametrize(
    "status",
    [pod(app=[running(201), CRASH]), pod(app=[BACKING_OFF, CRASH]), pod("Failed", app=[CRASH])],
)
def test_a_crash_in_the_second_of_joining_gets_its_note_once_that_is_certain(status):
    assert note_for(held(200.1, 200.1), status) == ENDED


def test_the_container_may_be_left_out_only_if_there_is_no_other():
    assert note_for(held(container=None), pod(app=[CRASH])) == ENDED
    assert note_for(held(container=None), pod(app=[CRASH], other=[running(1)])) is None


@settings(seeded, max_examples=500)
@given(
    st.lists(st.sampled_from([0.05, 0.3, 0.7, 1.2, 30]), min_size=6, max_size=6),
    st.sampled_from(["terminated", "running"]),
)
def test_an_earlier_crash_never_marks_a_restarted_holder(steps, shown):
    started, finished, restarted, acquired, renewed = (100 + sum(steps[:n]) for n in range(2, 7))
    crash = terminated(started, finished)
    status = pod(app=[crash] if shown == "terminated" else [running(restarted), crash])
    assert note_for(held(acquired, renewed), status) is None


@pytest.mark.parametrize("app", [[CRASH], [BACKING_OFF, CRASH], [running(201), CRASH]])
def test_a_sidecars_server_has_terminated_since_the_last_renewal(app):
    status = pod(app=app, identity=[running(90)])
    assert note_for(sidecar(), status) == MAY_RETURN
    assert note_for(sidecar(down=DownNote("ProbeFailed", "", False)), status) == MAY_RETURN
    assert note_for(sidecar(down=MAY_RETURN), status) is None
    assert note_for(sidecar(renewed=205), status) is None


def test_a_server_that_was_back_for_the_last_renewal_gets_no_note():
    status = pod(app=[running(200), CRASH], identity=[running(90)])
    assert note_for(sidecar(renewed=200.9), status) is None


def test_a_sidecars_own_crash_does_not_end_its_server():
    assert note_for(sidecar(), pod(app=[running(100)], identity=[CRASH])) is None


def test_a_sidecars_member_has_ended_when_both_runs_have():
    last = [terminated(90, 230, "Error")]
    assert note_for(sidecar(), pod(app=[CRASH], identity=last)) == ENDED
    finished = pod("Failed", app=[CRASH], identity=last)
    assert note_for(sidecar(down=MAY_RETURN), finished) == ENDED
    assert note_for(sidecar(renewed=225), finished) == ENDED
    assert note_for(sidecar(renewed=235), finished) is None


def test_a_pod_that_was_failed_on_a_lost_node_proves_nothing():
    lost = pod("Failed", deleting=True, app=[running(100)], identity=[running(90)])
    assert (note_for(held(), lost), note_for(sidecar(), lost)) == (None, None)


def test_a_server_that_stops_cleanly_in_a_rollout_gets_no_note_but_a_killed_one_does():
    def note(*outcome):
        status = pod(deleting=True, app=[terminated(100, 200, *outcome)], identity=[running(90)])
        return note_for(sidecar(), status)

    assert (note("Completed", 0), note("Error", 143), note()) == (None, None, MAY_RETURN)


LOST = {"terminated": {"reason": "ContainerStatusUnknown", "exitCode": 137}}
EVICTED = {"reason": "Evicted", "message": "The node was low on resource: memory."}


@pytest.mark.parametrize("member", [held(), sidecar(), held(container=None), held(down=ENDED)])
@pytest.mark.parametrize("state", [[LOST], [LOST, LOST], [terminated(100, 200, "Error")], None])
def test_an_eviction_gives_its_message(member, state):
    containers = {"app": state, "identity": state} if state else {}
    status = pod("Failed", status=EVICTED, **containers)
    assert note_for(member, status) == DownNote(*EVICTED.values(), ended=True)


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"reason": "Preempting"}, "Preempted"),
        ({"reason": "Terminated"}, "NodeShutdown"),
        ({"reason": "DeadlineExceeded"}, "DeadlineExceeded"),
        ({}, "ContainerStatusUnknown"),
    ],
)
def test_the_other_ways_in_which_a_kubelet_ends_a_pod(status, reason):
    assert note_for(held(), pod("Failed", status=status, app=[LOST]))[::2] == (reason, True)


def test_a_drain_is_an_eviction_only_if_the_member_was_killed():
    drain = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}

    def reason(*outcome):
        run = terminated(100, 200, *outcome)
        return note_for(
            held(), pod(deleting=True, status={"conditions": [drain]}, app=[run])
        ).reason

    assert [reason("Completed", 0), reason("Error", 137), reason()] == [
        "Stopped",
        "Evicted",
        "OOMKilled",
    ]


def test_a_proof_with_no_time_gives_way_to_a_later_renewal():
    evicted = pod("Failed", status=EVICTED, app=[LOST])
    for silent_for in (0, 60):
        assert note_for(held(renewed=SEEN_AT + 5), evicted, silent_for) is None


def test_nothing_has_ended_while_an_eviction_goes_on_or_the_node_is_lost():
    by_pod_gc = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}]
    }
    for status in (
        pod(status=EVICTED, app=[running(100)]),
        pod("Failed", status=by_pod_gc, app=[terminated(1, 2)]),
        pod("Failed", status={"reason": "NodeLost"}),
        pod("Failed", deleting=True, app=[BACKING_OFF, terminated(1, 2)]),
    ):
        assert note_for(held(), status) is None
        assert not getattr(note_for(held(), status, silent_for=60), "ended", False)


def test_after_a_reboot_the_old_lease_ends_and_its_reason_stays():
    old_run, sidecars = (
        terminated(100, 260, "Unknown", 255),
        [running(270), terminated(90, 260, "Unknown", 255)],
    )
    rebooted = DownNote("Unknown", "exit code 255", ended=True)
    assert note_for(sidecar(), pod(app=[running(275), old_run], identity=sidecars)) == rebooted

    later = pod(app=[running(400), terminated(275, 390)], identity=sidecars)
    assert note_for(sidecar(down=rebooted), later) is None
    assert note_for(sidecar(), later).reason == "Restarted"
    assert note_for(sidecar(down=MAY_RETURN._replace(reason="Error")), later)[::2] == (
        "Error",
        True,
    )
    assert note_for(sidecar(acquired=280, renewed=385), later) == MAY_RETURN


@pytest.mark.parametrize("reason", ["ContainerStatusUnknown", "RestartingAllContainers"])
def test_a_run_with_no_times_has_ended_when_the_next_one_is_known(reason):
    timeless = {"terminated": {"reason": reason, "exitCode": 137}}
    assert note_for(held(), pod(app=[pods.waiting(reason), timeless])) is None
    assert note_for(held(), pod(app=[running(201), timeless]))[::2] == (reason, True)
    assert note_for(held(205, 215), pod(app=[running(201), timeless])) is None


def test_a_static_pod_is_known_by_the_uid_that_its_processes_see():
    mirror = {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "u"}}
    assert note_for(held(), pod(metadata=mirror, app=[CRASH])) == ENDED
    assert note_for(held(), pod(deleting=True, metadata=mirror, app=[running(100)]), 60) is None


def test_a_deleted_pod_whose_sidecar_could_not_release_has_stopped_cleanly():
    stopped = pod(
        "Failed",
        True,
        app=[terminated(100, 200, "Error", 143)],
        identity=[terminated(90, 203, "Completed", 0)],
    )
    note = note_for(sidecar(), stopped)
    assert (note.reason, note.ended, note.is_clean) == ("Stopped", True, True)


def test_a_silent_member_gets_the_likely_reason_but_has_not_ended():
    tainted = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
    not_ready = {"conditions": [{"type": "Ready", "status": "False"}]}
    not_ready["containerStatuses"] = [container_status("app", running(100), ready=True)]
    for status, reason in [
        (pod(status=not_ready), "NodeLost"),
        (pod(deleting=True, app=[running(100)]), "PodDeleted"),
        (pod(deleting=True, status={"conditions": [tainted]}, app=[running(100)]), "Evicted"),
    ]:
        assert note_for(held(), status) is None
        assert note_for(held(), status, silent_for=60)[::2] == (reason, False)


def test_a_server_that_ignores_the_deletion_of_its_pod_was_still_meant_to_stop():
    killed = pod(
        "Failed",
        True,
        app=[terminated(100, 200, "Error")],
        identity=[terminated(90, 202, "Completed", 0)],
    )
    note = note_for(sidecar(), killed)
    assert (note.reason, note.ended, note.is_clean) == ("PodDeleted", True, True)
