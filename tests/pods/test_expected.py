import pytest

from lease_identity.lease.profile import Pod
from lease_identity.library.settings import OperatorSettings
from lease_identity.pods.rules.expected import NoExpected, WorkloadStores
from lease_identity.pods.rules.status import read_pod
from lease_identity.pods.rules.workloads import KINDS, Owner, Workload, read_workload
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.settings import SettingError
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.settings import make_scope
from tests.support.pods import owned_by, pod_document
from tests.support.views import scope_of_run
from tests.support.workloads import workload_document

WEB = GroupKey("shop", "web")


@pytest.mark.parametrize(
    ("value", "result"),
    [(3, (3, 3)), (" 0\n", (0, 0)), ("2-20", (2, 20)), ("2 \u2013 20", (2, 20)), ("Auto", "auto")],
)
def test_valid_settings(value, result):
    assert ExpectedSettings(expected=value).expected == result


@pytest.mark.parametrize(
    "value", [-1, "-1", "2-", "5-2", "1.5", 1.0, True, "", "1-2-3", "9" * 5000]
)
def test_invalid_settings(value):
    with pytest.raises(SettingError, match=r"^expected: "):
        ExpectedSettings(expected=value)


def test_a_number_applies_to_each_watched_group_and_not_to_our_own():
    settings = OperatorSettings(group="us", watch_group=["a, b", "c", "a"], expected="2-4")
    fixed = {key.name: settings.expectation.fixed_for(key) for key in settings.scope.named}
    assert fixed == {"us": None, "a": (2, 4), "b": (2, 4), "c": (2, 4)}


def test_auto_is_the_default_only_with_all_groups():
    assert ExpectedSettings(all_groups=True).expectation.auto
    assert not ExpectedSettings().expectation.auto


def workload(kind, desired, name="web", group="web", **fields):
    return Workload(kind, "shop", name, group, desired, uid=kind + name, **fields)


def replica_set(desired, owner_kind, owner="web"):
    return workload(
        "ReplicaSet", desired, f"{owner}-{owner_kind}{desired}", owner=Owner(owner_kind, owner)
    )


def pod_of(kind=None, name="other", **fields):
    owner = owned_by(kind, name) if kind else {}
    return read_pod(pod_document(namespace="shop", **owner, **fields), 0)


def count_of(*objects, scope=None, own_pod=None, **keywords):
    """The count as text, or why there is none."""
    stores = WorkloadStores(scope or make_scope(all_namespaces=True), own_pod)
    for each in objects:
        if isinstance(each, Workload):
            stores.kinds[each.kind].put(each)
    pods = [each for each in objects if not isinstance(each, Workload)]
    count = stores.expected(WEB, pods, **keywords)
    return count.why if isinstance(count, NoExpected) else str(count)


TWO, ZERO = workload("Deployment", 2), workload("Deployment", 0)
STATIC = pod_of("Node", annotations={"kubernetes.io/config.mirror": "hash"})
COUNTS = {
    "every kind": ("8", [workload(kind, 2) for kind in KINDS]),
    "a rollout": ("2", [TWO, replica_set(2, "Deployment"), replica_set(1, "Deployment")]),
    "an Argo Rollout runs its pods": (
        "3",
        [ZERO, replica_set(3, "Rollout"), replica_set(0, "Rollout")],
    ),
    "an Argo Rollout alone": ("4", [replica_set(3, "Rollout"), replica_set(1, "Rollout")]),
    "a second Deployment with no label": ("5", [TWO, replica_set(3, "Deployment", "primary")]),
    "static pods": ("2", [STATIC, STATIC]),
    "a Job": ("2-3", [TWO, pod_of("Job")]),
    "a pod whose ReplicaSet is not known": ("2", [TWO, pod_of("ReplicaSet", "web-5d8f")]),
    "a copy that no controller runs": ("2", [TWO, pod_of()]),
    "a finished pod": ("2", [TWO, pod_of("CloneSet", status={"phase": "Succeeded"})]),
    "a leaving pod": ("0", [ZERO, pod_of("CloneSet", deletionTimestamp="2026-01-01T00:00:00Z")]),
    "a range": ("3-11", [TWO._replace(override=" 2 - 10\n"), workload("StatefulSet", 1)]),
    "auto": ("2", [TWO._replace(override="Auto")]),
    "a stand-in": (
        "3",
        [ZERO._replace(override="3"), replica_set(3, "Rollout"), pod_of("CloneSet")],
    ),
}
NO_COUNTS = {
    "no Deployment, StatefulSet or DaemonSet": [replica_set(3, "Deployment"), pod_of()],
    "DaemonSet/web does not say yet": [TWO, workload("DaemonSet", None)],
    "is run by CloneSet/other": [ZERO, pod_of("CloneSet")],
    "is run by StatefulSet/other": [TWO, pod_of("StatefulSet")],
    "is run by no controller": [ZERO, pod_of()],
    "of Deployment/web is 'many'": [TWO._replace(override="many")],
    "of Deployment/web is '5-2'": [TWO._replace(override="5-2")],
}


@pytest.mark.parametrize(("count", "objects"), COUNTS.values(), ids=COUNTS)
def test_the_count_is_what_the_controllers_want(count, objects):
    assert count_of(*objects) == count


@pytest.mark.parametrize("why", NO_COUNTS)
def test_the_count_is_absent_if_it_cannot_be_known(why):
    assert why in count_of(*NO_COUNTS[why])


def test_without_the_replica_sets_only_a_zero_is_in_doubt():
    assert count_of(TWO, may_hide_zero=True) == "2"
    assert "grant list and watch on replicasets" in count_of(ZERO, may_hide_zero=True)


def web_and_version(operator, *values):
    expression = {"key": "version", "operator": operator, "values": [*values]}
    return {"selector": {"matchLabels": {"app": "web"}, "matchExpressions": [expression]}}


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({}, 19),
        (web_and_version("In", "2"), 1),
        (web_and_version("In", "1", "2"), 3),
        (web_and_version("NotIn", "1"), 17),
        (web_and_version("Exists"), 3),
        (web_and_version("DoesNotExist"), 16),
        ({"selector": {"matchExpressions": [{"key": "version", "operator": "Exists"}]}}, 7),
        ({"replicas": 1}, 1),
    ],
)
def test_a_deployment_at_0_wants_the_unlabelled_pods_that_it_selects(changes, count):
    def read(kind, name, replicas, labels, namespace="shop", **spec):
        body = workload_document("web", replicas, labels=labels)
        body["metadata"] |= {"namespace": namespace, "name": name, "uid": name, "generation": 1}
        if kind == "ReplicaSet":
            body["metadata"] |= {"labels": labels, "annotations": {"lease-identity/expected": "9"}}
        body["spec"] |= {"replicas": replicas, **spec}
        return read_workload(kind, body)

    stores = WorkloadStores(make_scope(all_namespaces=True))
    deployment = {"replicas": 0, "labels": {"app": "web", "version": "2"}} | changes
    stores.kinds["Deployment"].put(read("Deployment", "web", **deployment))
    for name, replicas, labels, namespace in [
        ("new", 1, {"app": "web", "version": "2"}, "shop"),
        ("old", 2, {"app": "web", "version": "1"}, "shop"),
        ("another app", 4, {"app": "db", "version": "2"}, "shop"),
        ("another namespace", 8, {"app": "web"}, "mail"),
        ("no version", 16, {"app": "web"}, "shop"),
    ]:
        stores.unlabelled.put(read("ReplicaSet", name, replicas, labels, namespace))
    assert stores.expected(WEB, ()) == (count, count)


@pytest.mark.parametrize(
    ("group", "pod", "counts"),
    [
        (None, "lease-identity-5d8f7c9b64-x2x7q", True),
        (None, "lease-identity-other-5d8f7c9b64-x2x7q", False),
        ("checkout", "lease-identity-5d8f7c9b64-x2x7q", False),
    ],
)
def test_a_deployment_that_does_not_show_its_group_counts_only_for_its_own_pods(group, pod, counts):
    count = count_of(
        workload("Deployment", 3, "lease-identity", group),
        scope=scope_of_run(namespace="shop", group="web"),
        own_pod=Pod(namespace="shop", name=pod),
    )
    assert (count == "3") == counts


@pytest.mark.parametrize(
    ("policy", "made", "available", "fails"),
    [
        ("OrderedReady", 1, 1, True),
        ("OrderedReady", 1, 0, False),
        ("Parallel", 1, 0, True),
        ("Parallel", 3, 0, False),
    ],
)
def test_a_stateful_set_fails_only_if_it_does_not_wait_for_a_pod(policy, made, available, fails):
    body = workload_document("web", 3)
    body["metadata"] |= {"namespace": "shop", "uid": "u", "generation": 1}
    body["spec"]["podManagementPolicy"] = policy
    body["status"] = {"observedGeneration": 1, "replicas": made, "availableReplicas": available}
    assert bool(read_workload("StatefulSet", body).failure) == fails


def test_old_revisions_take_no_room():
    store = WorkloadStores(make_scope()).kinds["ReplicaSet"]
    store.put(current := replica_set(2, "Deployment"))
    store.put(current._replace(desired=0))
    assert store.objects == {}
