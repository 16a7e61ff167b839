"""How pods and rollouts block a gate. It is now 0, and every pod was created a while ago."""

import pytest

from lease_identity import SettingError
from lease_identity.gate.rules.lineup import Census, Lineup
from lease_identity.gate.rules.verdict import judge
from lease_identity.gate.settings import Conditions
from lease_identity.lease.down_note import DownNote
from lease_identity.lease.profile import Pod
from lease_identity.pods.rules.status import read_pod
from lease_identity.pods.rules.workloads import read_workload
from tests.support.pods import (
    BACKING_OFF,
    GROUP_LABEL,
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
from tests.support.workloads import workload_document

LABEL = {GROUP_LABEL: "g"}
ENDED = DownNote("OOMKilled", "", ended=True)
CRASHED = {
    "containerStatuses": [container_status("app", BACKING_OFF, terminated(EPOCH - 99, EPOCH - 1))]
}
STARTING = "(Starting: the pod is not Ready yet)"


def pod(name, owner=("ReplicaSet", "web-2"), status=None, image="i", labels=LABEL, **metadata):
    metadata = {"creationTimestamp": whole_second(EPOCH - 100), "namespace": NAMESPACE} | metadata
    metadata |= owned_by(*owner) if owner else {}
    return read_pod(pod_document(name, status, [("app", image)], labels=labels, **metadata), 0)


def workload(
    kind="Deployment", name="web", replicas=1, labels=LABEL, pod_labels=None, owner=None, **status
):
    body = workload_document(
        "g", replicas, labels={"app": "g"} | (labels if pod_labels is None else pod_labels)
    )
    body["metadata"] = {"name": name, "namespace": NAMESPACE, "uid": kind + name, "generation": 2}
    body["metadata"] |= {"labels": labels, **(owned_by(*owner) if owner else {})}
    complete = {"observedGeneration": 2, "replicas": replicas, "updatedReplicas": replicas}
    return read_workload(kind, body | {"status": complete | status})


def revision(name, replicas=1, **fields):
    return workload("ReplicaSet", name, replicas, owner=("Deployment", "web"), **fields)


def member(name, version="2", *, in_pod=None, uid=True, profile=(), **fields):
    pod = in_pod or name
    place = {"pod": pod, "pod_uid": pod if uid else None, **dict(profile)}
    fields = {
        "created": EPOCH - 50,
        "acquire_time": whole_second(EPOCH - 50),
        "renewed": -5,
    } | fields
    return lease(
        name, profile=make_profile(NAMESPACE, data={"version": version}, **place), **fields
    )


def line_up(conditions, leases, objects, own_pod=None):
    census = Census(conditions.scope)
    for each in objects:
        census.add(each)
    return Lineup(group_of(leases), census, EPOCH, own_pod)


def obstacles(leases, objects, own_pod=None, **flags):
    conditions = Conditions(group="g", **{"all": {"version": "2"}} | flags)
    lineup = line_up(conditions, leases, objects, own_pod)
    return judge(
        conditions, group_of(leases), lineup, conditions.expectation.fixed, exists=True
    ).obstacles


DONE = [workload(), revision("web-2"), revision("web-1", 0), pod("new")]
OLD = ("ReplicaSet", "web-1")


def test_a_finished_rollout_passes():
    finished = pod("old", OLD, {"phase": "Succeeded"})
    stranger = pod("other", ("ReplicaSet", "cart-1"), labels={GROUP_LABEL: "cart"})
    assert obstacles([member("new")], [*DONE, finished, stranger]) == []


def test_an_ended_member_does_not_speak_for_its_pod():
    leases, objects = (
        [member("new"), member("old", "1", down=ENDED)],
        [*DONE, pod("old", OLD, CRASHED)],
    )
    (line,) = obstacles(leases, objects)
    assert line.startswith("pod old has only the Lease of an earlier run (OOMKilled: container app")
    assert obstacles(leases, objects, leases_only=True) == []


def test_the_kubelet_is_believed_even_if_no_collector_has_written_a_note():
    (line,) = obstacles([member("new"), member("old")], [*DONE, pod("old", OLD, CRASHED)])
    assert line.startswith("pod old has only the Lease of an earlier run")


def test_a_new_sidecar_counts_although_its_server_has_not_started():
    status = {"containerStatuses": [container_status("app", waiting("PodInitializing"))]}
    sidecar = member("a", profile={"container": "lease-identity", "server_container": "app"})
    conditions = Conditions(group="g", all={"version": "2"})
    assert line_up(conditions, [sidecar], [pod("a", status=status)]).live_pods == 1


def test_two_leases_in_one_pod_say_nothing_about_another():
    leases = [member("a", in_pod="new"), member("b", in_pod="new")]
    assert obstacles(leases, [*DONE, pod("old", OLD)]) == [f"pod old has no Lease {STARTING}"]


def test_a_stale_member_that_meets_the_conditions_speaks_for_its_pod():
    assert obstacles([member("new"), member("b", renewed=-100)], [*DONE, pod("b")]) == []


def test_a_pod_on_a_lost_node_has_not_finished():
    status = {
        "phase": "Failed",
        "reason": "NodeLost",
        "containerStatuses": [container_status("app", running(EPOCH))],
    }
    assert (
        "pod old has no Lease (NodeLost"
        in obstacles([member("new")], [*DONE, pod("old", OLD, status)])[0]
    )


def test_the_pod_of_the_gate_needs_no_lease():
    objects = [*DONE, pod("job", ("Job", "migration"))]
    assert obstacles([member("new")], objects, Pod(namespace=NAMESPACE, name="job")) == []
    assert obstacles([member("new")], objects, Pod(namespace="other", name="job")) != []


@pytest.mark.parametrize(
    ("fields", "speaks"),
    [
        ({}, True),
        ({"created": EPOCH - 101}, False),
        ({"created": EPOCH - 101, "transitions": 1}, True),
        ({"created": EPOCH - 101, "transitions": 1, "skew": 60}, False),
    ],
)
def test_a_name_does_not_speak_for_a_later_pod_of_that_name(fields, speaks):
    assert (obstacles([member("new", uid=False, **fields)], DONE) == []) is speaks


def test_a_member_that_names_no_pod_is_found_by_its_hostname_or_gets_advice():
    def nameless(hostname):
        return lease("a", hostname=hostname, labels=(("version", "2"),), created=EPOCH)

    only_the_workload_is_labelled = [
        workload(pod_labels={}),
        revision("web-2", labels={}),
        pod("new", labels={}),
    ]
    assert obstacles([nameless("new")], only_the_workload_is_labelled) == []
    assert obstacles([nameless("node-1")], DONE) == [
        "a live member names no pod; give it --pod, or use --leases-only",
        f"pod new has no Lease {STARTING}",
    ]


@pytest.mark.parametrize(
    ("kind", "status", "problem"),
    [
        (
            "Deployment",
            {"observedGeneration": 1},
            "has a change that its controller has not seen yet",
        ),
        ("Deployment", {"updatedReplicas": 0}, "it has updated 0 of 1 pod"),
        ("Deployment", {"replicas": 2}, "it still has 1 old pod"),
        ("Deployment", {"availableReplicas": 0}, None),
        ("StatefulSet", {"updatedReplicas": 0}, "it has updated 0 of 1 pod"),
        ("StatefulSet", {"currentRevision": "a", "updateRevision": "b"}, None),
        (
            "DaemonSet",
            {"desiredNumberScheduled": 2, "updatedNumberScheduled": 1},
            "it has updated 1 of 2 pods",
        ),
        ("DaemonSet", {"desiredNumberScheduled": 1, "updatedNumberScheduled": 1}, None),
        ("ReplicaSet", {"replicas": 0}, "it has created 0 of 1 pod"),
    ],
)
def test_a_rollout(kind, status, problem):
    body = workload_document("g", 1)
    body["metadata"] |= {"namespace": NAMESPACE, "uid": "u", "generation": 2}
    status = {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1} | status
    objects = [read_workload(kind, body | {"status": status}), pod("new", (kind, "g"))]
    found = obstacles([member("new")], objects)
    assert [(each.startswith(f"{kind}/g "), each.endswith(problem)) for each in found] == (
        [(True, True)] if problem else []
    )


@pytest.mark.parametrize("other", [revision("web-1"), workload("StatefulSet", "worker")])
def test_a_workload_whose_only_pod_has_just_gone_blocks(other):
    objects = [workload(), revision("web-2"), pod("new"), other]
    assert obstacles([member("new")], objects) == [
        f"{other} owns no pod yet, and is about to start one"
    ]


@pytest.mark.parametrize(
    ("version", "tag", "blocks"),
    [
        ("2", "1", True),
        ("2", "v1.9-alpine", True),
        ("2.1", "2.0.3", True),
        ("2", "2.0.3", False),
        ("2.0.3", "2", False),
        ("2", "latest", False),
        ("main", "1", False),
    ],
)
def test_a_sidecar_may_not_contradict_its_servers_image(version, tag, blocks):
    objects, flags = (
        [*DONE[:-1], pod("new", image=f"r:5000/web:{tag}")],
        {"all": {"version": version}},
    )
    for sidecar in ({"server_container": "app"}, {"container": "identity"}):
        found = obstacles([member("new", version, profile=sidecar)], objects, **flags)
        problem = f"publishes version={version}, but its server's image has the tag {tag}"
        assert [each.endswith(problem) for each in found] == [True] * blocks
    assert obstacles([member("new", version, profile={"container": "app"})], objects, **flags) == []


@pytest.mark.parametrize(
    ("on_workload", "on_new_pods"), [(LABEL, LABEL), (LABEL, {}), ({}, LABEL), ({}, {})]
)
def test_an_old_pod_is_found_wherever_the_label_is(on_workload, on_new_pods):
    objects = [
        workload(labels=on_workload, pod_labels=on_new_pods),
        revision("web-2", labels=on_new_pods),
        pod("new", labels=on_new_pods),
        revision("web-1", 0, labels={}),
        pod("old", OLD, labels={}),
        pod("stranger", ("ReplicaSet", "cart-1"), labels={}),
    ]
    assert obstacles([member("new")], objects) == [f"pod old has no Lease {STARTING}"]
    conditions = Conditions(group="g", expected=1)
    assert line_up(conditions, [member("new")], objects).beyond_labels(set()) == {NAMESPACE}
    is_labelled = on_workload and on_new_pods
    assert line_up(conditions, [member("new")], objects[:3]).beyond_labels(set()) == (
        set() if is_labelled else {NAMESPACE}
    )


def test_the_pods_of_an_argo_rollout_are_found_through_its_template():
    rollout = ("Rollout", "web")
    objects = [
        workload(replicas=0, pod_labels={}),
        *(workload("ReplicaSet", name, labels={}, owner=rollout) for name in ("web-1", "web-2")),
        pod("old", OLD, labels={}),
        pod("new", labels={}),
    ]
    outside = lease("a", labels=(("version", "2"),), hostname="new", created=EPOCH)
    assert obstacles([outside], objects) == [f"pod old has no Lease {STARTING}"]


@pytest.mark.parametrize(("kind", "blocks"), [("CloneSet", True), ("Node", False)])
def test_the_pods_of_another_controller_belong_together(kind, blocks):
    objects = [pod(name, (kind, "web"), labels={}) for name in ("new", "old")]
    assert obstacles([member("new")], objects) == [f"pod old has no Lease {STARTING}"] * blocks


def test_a_selector_needs_no_lease_for_the_pods_that_it_leaves_out():
    objects = [*DONE, pod("other-zone")]
    assert obstacles([member("new")], objects, selector="zone=a") == []
    assert obstacles([member("new")], [*objects, workload(observedGeneration=1)], selector="zone=a")


@pytest.mark.parametrize(
    ("renewed", "seconds", "pods", "is_left_out"),
    [
        (-100, 60, [], True),
        (-100, None, [], False),
        (-100, 200, [], False),
        (-100, 60, [pod("old", OLD, labels={})], False),
        (-30, 1, [], False),
    ],
    ids=["gone", "by-default", "not-long-enough", "its-pod-exists", "it-may-still-renew"],
)
def test_assume_gone_after(renewed, seconds, pods, is_left_out):
    leases = [member("new"), member("old", "1", renewed=renewed)]
    assert (obstacles(leases, DONE + pods, assume_gone_after=seconds) == []) is is_left_out


def test_a_silent_member_says_that_its_pod_is_gone():
    (line,) = obstacles([member("new"), member("old", "1", renewed=-100)], DONE)
    assert line.endswith("not 2 and its pod is gone (see prune, and --assume-gone-after)")


def test_a_member_that_names_no_pod_is_never_assumed_gone():
    assert obstacles([member("new"), lease("vm", renewed=-100)], DONE, assume_gone_after=1)


@pytest.mark.parametrize(
    ("leases", "objects", "passes"),
    [
        ([], [workload(replicas=0)], True),
        ([member("old", "1", down=ENDED)], [workload(replicas=0)], True),
        ([], [], False),
        ([], [workload()], False),
        ([], [workload(replicas=0, observedGeneration=1)], False),
        ([], [workload(replicas=0)._replace(override="3")], False),
        ([], [workload(replicas=0), pod("old")], False),
        ([member("old", renewed=-100)], [workload(replicas=0)], False),
    ],
)
def test_allow_empty(leases, objects, passes):
    assert (obstacles(leases, objects, allow_empty=True, expected=2) == []) is passes
    assert obstacles(leases, objects) != []


@pytest.mark.parametrize("other", [{"leases_only": True}, {"apiservers": True}])
@pytest.mark.parametrize("flag", [{"allow_empty": True}, {"assume_gone_after": "1m"}])
def test_a_flag_that_could_not_work_is_refused(flag, other):
    with pytest.raises(SettingError, match="this needs the pods"):
        Conditions(expected=1, **flag, **other)
