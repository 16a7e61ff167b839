"""`observe`: the view and the counts of `run`, with only permission to list and watch."""

from tests.status.helpers import add_member
from tests.support.api import READ_VERBS
from tests.support.waiting import wait_for_value

STATES = ("live", "stale", "expired", "invalid")


def counts(instance) -> tuple:
    samples = [each for each in instance.metrics() if each.name == "lease_identity_leases"]
    values = {sample.labels["state"]: sample.value for sample in samples}
    return tuple(values.get(state) for state in STATES)


def test_it_counts_as_run_does_and_only_reads(api, start):
    add_member(api, "stale", age=3000)
    add_member(api, "expired", age=7200)
    api.create_lease("invalid", spec={})
    account = api.create_account(READ_VERBS)
    observer = start("observe", kubeconfig=account.kubeconfig, expected=1)
    operator = start("run", gc="off", lease_duration="1h")

    for instance in (observer, operator):
        instance.wait_ready()
        wait_for_value(lambda instance=instance: counts(instance), (1, 1, 1, 1))
    assert observer.metric("expected_members") == 1
    operator.kill()
    wait_for_value(lambda: counts(observer), (0, 2, 1, 1))

    observer.wait_for_log(f"member {operator.lease_name} .* is stale")
    assert observer.terminate() == 0
    assert {event.verb for event in api.audit(user=account.user)} == set(READ_VERBS)


def test_a_selector_is_reported_under_the_group(api, start):
    add_member(api, "a", group=None, labels={"app": "web"})
    add_member(api, "b", group="other", labels={"app": "web"})
    add_member(api, "c", group="web")

    observer = start("observe", selector="app=web", group="web").wait_ready()

    wait_for_value(lambda: observer.metric("leases", state="live", lease_group="web"), 2)


def test_without_permission_to_list_it_has_no_count_and_says_why(api, start):
    add_member(api, "a")
    account = api.create_account([])
    observer = start("observe", kubeconfig=account.kubeconfig)

    observer.wait_for_log("the verb 'list' on leases is not granted")
    assert counts(observer) == (None,) * 4
    assert (observer.get("/livez")[0], observer.get("/readyz")[0]) == (200, 503)

    api.set_verbs(account, READ_VERBS)
    wait_for_value(lambda: counts(observer), (1, 0, 0, 0))
