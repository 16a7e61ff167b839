"""Which pods a store has, and when it has them all. The interval is 10 s."""

import pytest

from lease_identity import Pod
from lease_identity.pods.rules.status import read_pod
from lease_identity.pods.rules.store import PodStore
from lease_identity.view.rules.scope import GroupKey
from tests.support.pods import pod_document


def observed(name, **metadata):
    return read_pod(pod_document(name, **metadata), 0)


def named(uid, namespace="ns"):
    return Pod(namespace=namespace, name="any", uid=uid)


def store_of(*pods):
    store = PodStore(lambda pod: GroupKey(pod.namespace, pod.group), 10)
    for pod in pods:
        store.put(pod)
    store.trust(None, 30)
    return store


def test_it_is_complete_only_while_its_source_is_trusted():
    store = store_of()
    store.trust("other", 50)
    assert [store.is_complete("ns", now) for now in (30, 31)] == [True, False]
    assert store.shown(30) != store.shown(31)
    store.distrust("other", 40)
    assert [store.is_complete("other", now) for now in (40, 41)] == [True, False]


def test_a_new_pod_keeps_its_name_when_the_old_one_goes():
    store = store_of(observed("a", uid="old"), observed("a", uid="new"))
    store.remove("ns", "old", 0)
    assert store.named("ns", "a").uid == "new"


def test_a_pod_that_a_list_lacks_is_gone_but_can_still_prove_a_note():
    store = store_of(observed("a"), observed("b"), observed("c", namespace="other"))
    store.keep_only("ns", {"a"}, 0)
    assert store.objects.keys() == {"a", "c"}
    store.forget_gone(300)
    assert store.last_seen(named("b")).name == "b"
    store.forget_gone(301)
    assert store.last_seen(named("b")) is None


def test_too_many_pods_cost_only_their_own_namespace(monkeypatch):
    monkeypatch.setattr(
        "lease_identity.pods.rules.store.MOST_BYTES_IN_NAMESPACE", 2.5 * observed("a").size
    )
    store = store_of(*map(observed, "abc"), observed("d", namespace="other"))
    assert (store.is_complete("ns", 0), store.is_complete("other", 0)) == (False, True)
    store.remove("ns", "c", 0)
    assert store.is_complete("ns", 0)


@pytest.mark.parametrize(
    ("sizes", "losers"),
    [([7, 3, 1], ["n0"]), ([5, 5, 1, 1], ["n0"]), ([2, 2, 2, 2, 2, 1], ["n5"])],
)
def test_if_all_the_room_is_taken_only_a_much_larger_namespace_gives_way(
    monkeypatch, sizes, losers
):
    counts = {f"n{number}": size for number, size in enumerate(sizes)}
    pods = [
        observed(str(number), namespace=namespace, uid=f"{namespace}/{number}")
        for namespace, count in counts.items()
        for number in range(count)
    ]
    monkeypatch.setattr("lease_identity.pods.rules.store.MOST_BYTES", 10 * pods[0].size)
    store = store_of(*pods, *pods)  # The second time, as in a LIST.
    assert [namespace for namespace in counts if not store.is_complete(namespace, 0)] == losers
    assert len(store.objects) == 10


def test_a_mirror_pod_stands_only_for_a_pod_in_its_own_namespace():
    def mirror(of):
        return observed(
            f"mirror-{of}", namespace="other", annotations={"kubernetes.io/config.mirror": of}
        )

    store = store_of(observed("a"), mirror("a"), mirror("b"))
    assert (store.last_seen(named("a")).name, store.last_seen(named("b"))) == ("a", None)
    assert store.last_seen(named("b", "other")).name == "mirror-b"


def test_a_finished_pod_that_is_listed_again_is_no_newer_proof():
    failed = pod_document(status={"phase": "Failed"})
    assert store_of(read_pod(failed, 1), read_pod(failed, 2)).objects["p"].seen_at == 1
