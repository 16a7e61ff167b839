import pytest

from lease_identity.lease.profile import Pod
from lease_identity.library.settings import OperatorSettings
from lease_identity.pods.rules.workloads import KINDS, Workload, WorkloadStore
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.settings import SettingError
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.settings import make_scope
from tests.support.views import scope_of_run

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


def store_with(*workloads, scope=None, pod=None):
    store = WorkloadStore(scope or make_scope(all_namespaces=True), pod)
    for workload in workloads:
        store.put(workload)
    for kind in KINDS:
        store.confirm(kind, 0)
    return store


def test_the_count_is_the_sum_or_absent():
    store = store_with(*(Workload(kind, "shop", "a", "web", 2) for kind in KINDS))
    assert (store.expected(WEB, 20), store.expected(GroupKey("mail", "web"), 20)) == (6, None)

    store.confirm("Deployment", 20)
    assert store.expected(WEB, 21) is None, "the other kinds may have changed"
    store.put(unknown := Workload("DaemonSet", "shop", "b", "web", None))
    assert store.expected(WEB, 0) is None
    store.remove(unknown.kind, unknown.namespace, unknown.name)
    store.put(Workload("Deployment", "shop", "a", "other", 2))
    assert store.expected(WEB, 0) == 4


@pytest.mark.parametrize(
    ("group", "pod", "count"),
    [
        (None, "lease-identity-5d8f7c9b64-x2x7q", 3),
        (None, "lease-identity-other-5d8f7c9b64-x2x7q", None),
        ("checkout", "lease-identity-5d8f7c9b64-x2x7q", None),
    ],
)
def test_a_deployment_that_does_not_show_its_group_counts_only_for_its_own_pods(group, pod, count):
    store = store_with(
        Workload("Deployment", "shop", "lease-identity", group, 3),
        scope=scope_of_run(namespace="shop", group="web"),
        pod=Pod(namespace="shop", name=pod),
    )
    assert store.expected(WEB, 0) == count
