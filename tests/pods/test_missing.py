"""Which pods are missing, and why. Times are seconds after EPOCH, and it is now 2000."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from lease_identity.lease.down_note import DownNote
from lease_identity.pods.rules.missing import (
    has_stopped,
    match,
    missing_pods,
    server_tag,
    why_missing,
)
from lease_identity.pods.rules.status import image_tag, read_pod
from lease_identity.pods.rules.store import PodStore
from lease_identity.pods.rules.workloads import Failure, Workload, read_message
from tests.support.pods import (
    BACKING_OFF,
    container_status,
    owned_by,
    pod_document,
    running,
    terminated,
    waiting,
    whole_second,
)
from tests.support.values import EPOCH, NAMESPACE, lease, make_profile
from tests.support.views import group_of

NOW = 2000
RECENT = EPOCH + NOW - 5
CRASH = terminated(RECENT - 9, RECENT - 8, "Error", 1)
OOM = terminated(RECENT - 9, RECENT - 8)
DELETED = {"deletionTimestamp": whole_second(RECENT + 30), "deletionGracePeriodSeconds": 30}


def condition(kind, status, reason=None, since=NOW - 60, **fields):
    time = whole_second(EPOCH + since)
    return {"type": kind, "status": status, "reason": reason, "lastTransitionTime": time, **fields}


READY, NOT_READY = condition("Ready", "True"), condition("Ready", "False", "ContainersNotReady")


def pod(*states, name="p", conditions=(NOT_READY,), status=None, metadata=None, **container):
    containers = [container_status("app", *states, **container)] if states else []
    status = {"conditions": conditions, "containerStatuses": containers, **(status or {})}
    metadata = {
        "creationTimestamp": whole_second(EPOCH),
        "namespace": NAMESPACE,
        **(metadata or {}),
    }
    return read_pod(
        pod_document(name, status, labels={"lease-identity/group": "g"}, **metadata), NOW
    )


def member(name="a", renewed=NOW, hostname="node-1", down=None, **profile):
    acquired = datetime.fromtimestamp(EPOCH + 10, UTC).isoformat()
    profile = make_profile(NAMESPACE, **profile)
    return lease(
        name, renewed=renewed, hostname=hostname, down=down, profile=profile, acquire_time=acquired
    )


def matching(pods, members):
    store = PodStore(lambda _: None, 10)
    for each in pods:
        store.put(each)
    return match(group_of(members, NOW), store.pod_of)


def missing(pods, members=(), workloads=()):
    return missing_pods(NAMESPACE, matching(pods, members), pods, workloads, NOW, EPOCH + NOW)


INIT_FAILS = {"initContainerStatuses": [container_status("init", BACKING_OFF, CRASH)]}
INIT_DONE = {
    "initContainerStatuses": [container_status("init", terminated(1, 2, "Completed", 0), CRASH)]
}
DRAIN = condition("DisruptionTarget", "True", "EvictionByEvictionAPI", message="evicting")
REASONS = [
    (
        "Unschedulable",
        "0/3 nodes",
        pod(conditions=[condition("PodScheduled", "False", message="0/3 nodes")]),
    ),
    ("ImagePullBackOff", "no such tag", pod(waiting("ErrImagePull", "no such tag"))),
    ("ImagePullBackOff", "InvalidImageName", pod(waiting("InvalidImageName"))),
    ("CreateContainerError", "no secret", pod(waiting("CreateContainerConfigError", "no secret"))),
    *(
        (reason, "container app: its last run", pod(*states, restartCount=3))
        for reason, run in [("CrashLoopBackOff", CRASH), ("OOMKilled", OOM)]
        for states in [(BACKING_OFF, run), (running(RECENT), run), (run, run)]
    ),
    ("CrashLoopBackOff", "container init", pod(waiting("PodInitializing"), status=INIT_FAILS)),
    ("Starting", "Error (exit code 1)", pod(running(RECENT), CRASH)),
    ("Starting", "not Ready", pod(waiting("PodInitializing"), status=INIT_DONE)),
    ("Starting", "not Ready", pod(conditions=[])),
    (
        "NoLease",
        "no live Lease names it",
        pod(running(EPOCH), OOM, conditions=[READY], ready=True, restartCount=3),
    ),
    ("Terminating", "deleted", pod(BACKING_OFF, CRASH, metadata=DELETED)),
    ("Evicted", "evicting", pod(running(EPOCH), conditions=[DRAIN], metadata=DELETED)),
    (
        "NodeLost",
        "node-1",
        pod(running(EPOCH), conditions=[condition("Ready", "False")], ready=True, metadata=DELETED),
    ),
]


@pytest.mark.parametrize(
    ("reason", "message", "status"), REASONS, ids=[each[0] for each in REASONS]
)
def test_the_most_useful_reason(reason, message, status):
    (found,) = missing([status])
    assert found.reason == reason
    assert message in found.message


def test_a_finished_pod_is_not_missing():
    assert missing([pod(OOM, status={"phase": "Failed", "reason": "Evicted"})]) == []


A, B = (pod(running(EPOCH), name=name, conditions=[READY], ready=True) for name in "ab")
STARTING = pod(name="c")


@pytest.mark.parametrize(
    ("members", "names", "live_pods"),
    [
        ([member(pod="other", pod_uid="a")], "bc", 1),
        ([member(pod="a")], "bc", 1),
        ([member(hostname="a"), member("2", hostname="a")], "bc", 1),
        ([member(pod="a", pod_uid="a"), member("2", pod="a", pod_uid="a")], "bc", 1),
        ([member(pod="a", pod_uid="earlier")], "abc", 1),
        ([member(pod="a", renewed=0)], "abc", 0),
        ([member(), member("2")], "c", 2),
        ([member(renewed=0)], "abc", 0),
    ],
    ids=[
        "uid",
        "name",
        "hostname",
        "twice",
        "an earlier pod",
        "stale",
        "anywhere",
        "stale anywhere",
    ],
)
def test_the_join(members, names, live_pods):
    pods = [A, B, STARTING]
    assert "".join(sorted(each.pod for each in missing(pods, members))) == names
    assert matching(pods, members).live_pods == live_pods


def test_a_failing_probe_is_named():
    down = member(pod="a", renewed=NOW - 20, down=DownNote("ProbeFailed", "status 500", False))
    (found,) = missing([A], [down])
    assert (found.reason, found.message) == (
        "NoLease",
        "its Lease has the note ProbeFailed (status 500)",
    )
    assert found.since_seconds == pytest.approx(20, abs=1)


def test_how_long_and_in_which_order():
    old = [condition("Ready", "False", "ContainersNotReady", since=NOW - 900)]
    pods = [
        pod(name="starting"),
        pod(name="leaving", metadata=DELETED),
        pod(name="slow", conditions=old),
        pod(BACKING_OFF, CRASH, name="always", restartCount=9),
        pod(BACKING_OFF, CRASH, name="once"),
        pod(BACKING_OFF, CRASH, name="joins", restartCount=9),
    ]
    found = missing(pods, [member(pod="joins", renewed=NOW - 100)])
    assert [(each.pod, each.since_seconds, each.stuck) for each in found] == [
        ("always", NOW, True),
        ("slow", 900, True),
        ("joins", 99, True),
        ("once", 60, False),
        ("starting", 60, False),
        ("leaving", 5, False),
    ]


def test_a_ready_pod_with_no_lease_has_no_time_because_it_may_have_just_released_one():
    (found,) = missing([pod(conditions=[READY])])
    assert (found.reason, found.since_seconds) == ("NoLease", None)
    assert f"Ready since {READY['lastTransitionTime']}, but" in found.message
    stuck = pod(name="stuck", conditions=[condition("Ready", "True", since=0)])
    assert [each.pod for each in missing([pod(BACKING_OFF, CRASH), stuck])] == ["stuck", "p"]


def test_a_workload_is_named_unless_it_waits_for_its_own_pod():
    quota = Workload("Deployment", NAMESPACE, "web", "g", 2, failure=Failure("quota", EPOCH))
    guess = Workload("StatefulSet", NAMESPACE, "db", "g", 2, failure=Failure("1 of 2"))
    assert [each.pod for each in missing([], workloads=[quota, guess])] == [
        "Deployment/web",
        "StatefulSet/db",
    ]
    own = pod(metadata=owned_by("StatefulSet", "db"))
    assert [each.pod for each in missing([own], workloads=[guess])] == ["p"]


@pytest.mark.parametrize(
    ("down", "pods", "stopped"),
    [
        (DownNote("Stopped", "", True), None, True),
        (DownNote("PodDeleted", "", False), [pod(metadata=DELETED)], True),
        (DownNote("OOMKilled", "", True), [], True),
        (DownNote("OOMKilled", "", True), None, False),
        (DownNote("OOMKilled", "", True), [pod(OOM, status={"phase": "Failed"})], False),
        (DownNote("Stopped", "", True), [STARTING], False),
        (DownNote("NodeLost", "", False), [], False),
        (None, [], False),
    ],
)
def test_whether_a_group_was_removed_on_purpose(down, pods, stopped):
    group = group_of([member(pod="gone", renewed=0, down=down)])
    found = None if pods is None else missing(pods)
    assert has_stopped(group, found, lambda _: pods[0] if pods else None) == stopped


@pytest.mark.parametrize(
    ("image", "tag"),
    [
        ("web:1.4", "1.4"),
        ("host:5000/web", None),
        ("host:5000/web:v2@sha256:ab", "v2"),
        ("web@sha256:ab", None),
    ],
)
def test_image_tags(image, tag):
    assert image_tag(image) == tag


@pytest.mark.parametrize(
    ("containers", "profile", "tag"),
    [
        ("app", {}, "app"),
        ("app hold", {"container": "hold"}, "app"),
        ("app proxy", {}, None),
        ("app proxy", {"container": "app"}, "app"),
        ("app proxy hold", {"container": "hold", "server_container": "app"}, "app"),
    ],
)
def test_the_tag_is_the_servers_and_never_the_sidecars(containers, profile, tag):
    body = pod_document()
    body["spec"]["containers"] = [
        {"name": each, "image": f"i:{each}", "args": [each]} for each in containers.split()
    ]
    assert server_tag(member(pod="p", pod_uid="p", **profile), read_pod(body, 0)) == tag


def test_a_member_does_not_take_the_tag_of_a_later_pod_with_its_name():
    def tag(created):
        body = pod_document(
            containers=[("app", "i:2")], creationTimestamp=whole_second(EPOCH + created)
        )
        return server_tag(replace(member(pod="p"), created=EPOCH + 10), read_pod(body, 0))

    assert (tag(5), tag(15)) == ("2", None)


@pytest.mark.parametrize("before", ["", "Traceback (most recent call last):\nRequirementError: "])
def test_a_refused_pod_says_why(before):
    reason = "refused by the requirements of the group shop/web: this member has no version"
    run = terminated(RECENT - 9, RECENT - 8, "Error", 4)
    run["terminated"]["message"] = f"{before}{reason}\n"
    found = why_missing(pod(BACKING_OFF, run), None, RECENT)
    assert found == ("Refused", f"container app: its last run was {reason}")


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        (pod(waiting("ImagePullBackOff")), "ImagePullBackOff"),
        (pod(waiting("PodInitializing")), "Starting"),
        (pod(BACKING_OFF, CRASH, restartCount=3), "CrashLoopBackOff"),
        (pod(OOM, OOM, restartCount=3), "OOMKilled"),
        (pod(running(RECENT), CRASH, restartCount=3), None),
        (pod(), None),  # The kubelet has not reported yet.
        (pod(BACKING_OFF, CRASH)._replace(node_lost=True), None),  # That status is old.
    ],
)
def test_a_live_sidecar_counts_only_while_its_server_may_run(server, reason):
    sidecar = member(pod="p", pod_uid="p", container="lease-identity", server_container="app")
    counted = matching([server], [sidecar])

    assert [each.reason for each in missing([server], [sidecar])] == ([reason] if reason else [])
    assert counted.live == counted.live_pods == (0 if reason else 1)
    assert not missing([server], [member(pod="p", pod_uid="p", container="other")])


def test_a_long_message_keeps_its_start_and_its_cause():
    assert read_message({"message": "x" * 300}) == "x" * 300
    message = read_message({"message": f"Back-off pulling image {'x' * 300}: no such host"})
    assert message.startswith("Back-off pulling image x") and message.endswith("x: no such host")
    assert "x...x" in message and len(message) <= 300


def test_the_lease_of_an_earlier_sidecar_does_not_date_a_crash_of_the_server():
    place = {"pod": "p", "pod_uid": "p", "server_container": "app"}
    members = [member("earlier", renewed=NOW - 1500, **place), member("present", **place)]

    [found] = missing([pod(BACKING_OFF, CRASH)], members)

    assert (found.since_seconds, found.stuck) == (60, False)
