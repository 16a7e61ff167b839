"""Until when a pod's status is vouched for. The interval is 10 s, and a watch lasts 20 s."""

from lease_identity import Pod
from lease_identity.pods.rules.status import PodStore, read_pod
from tests.support.pods import container_status, terminated


def observed(uid, crashed=False):
    status = {"containerStatuses": [container_status("app", terminated(1, 2))] * crashed}
    return read_pod({"metadata": {"uid": uid}, "spec": {"nodeName": "node"}, "status": status})


def vouched(store, now):
    return {uid for uid in "ab" if store.status(Pod(namespace="n", name="p", uid=uid), now)}


def watched(*pods):
    store = PodStore(10)
    store.listed(0)
    for pod in pods:
        store.put(pod)
    store.watching(0, 20)
    return store


def test_a_status_is_left_out_if_the_next_watch_does_not_open():
    store = watched(observed("a"))
    assert (vouched(store, 30), vouched(store, 31)) == ({"a"}, set())
    assert store.shown(30) != store.shown(31)
    store.watching(35, 20)
    assert vouched(store, 36) == {"a"}


def test_a_failure_or_a_deletion_leaves_it_out_at_once():
    store = watched(observed("a"), observed("b"))
    store.remove(observed("a"), 1)
    assert vouched(store, 1) == {"b"}
    store.interrupted()
    assert vouched(store, 1) == set()


def test_a_pod_that_a_list_does_not_report_again_is_left_out():
    store = watched(observed("a"), observed("b"))
    store.listed(20)
    assert vouched(store, 20) == {"a", "b"}
    store.put(observed("a"))
    store.watching(20, 20)
    assert vouched(store, 31) == {"a"}


def test_the_termination_of_a_pod_that_is_gone_is_kept_for_a_while():
    store = watched(observed("deleted", True), observed("missed", True), observed("running"))
    store.remove(observed("deleted", True), 1)
    store.listed(2)
    store.put(observed("exists", True))
    store.watching(300, 20)
    assert store.terminated.keys() == {"deleted", "missed", "exists"}
    store.watching(303, 20)
    assert store.terminated.keys() == {"exists"}
