from tests.support.api import HOLD_VERBS
from tests.support.collection import outlast_a_collection
from tests.support.waiting import wait_for_value, wait_until

STABLE_NAME = "kube-apiserver-wlv32tlttr4jl3gtroqexyxapa"


def state_of(instance):
    samples = instance.metrics()
    (state,) = (s.labels["state"] for s in samples if s.name.endswith("holder_state") and s.value)
    return state


def test_hold_only_renews_and_loads_no_kopf_and_no_view(api, start):
    account = api.create_account(HOLD_VERBS)
    instance = start("hold", kubeconfig=account.kubeconfig, env={"PYTHONPROFILEIMPORTTIME": 1})
    instance.wait_ready()
    wait_until(lambda: len(api.audit(verb="update")) >= 3)
    assert instance.metric("view_current") is None
    assert instance.terminate() == 0
    wait_for_value(lambda: {each.verb for each in api.audit()}, {*HOLD_VERBS})
    assert "lease_identity.hold.heartbeat" in instance.log
    assert "kopf" not in instance.log
    assert "kubernetes" not in instance.log
    assert "| grpc" not in instance.log
    for unused in ("view.rules.state", "pods.rules", "gate.rules", "ownership.rules"):
        assert f"lease_identity.{unused}" not in instance.log, "each sidecar pays for it in memory"


def test_watch_group_counts_and_collects_both_groups_on_one_watch(api, start):
    operator = start(group="collectors", watch_group="web", expected=2).wait_ready()
    staying, dying = start("hold", group="web"), start("hold", group="web")

    def live(group):
        return operator.metric("leases", state="live", lease_group=group)

    wait_for_value(lambda: (live("web"), live("collectors")), (2, 1))
    assert operator.metric("expected_members", lease_group="web") == 2
    assert operator.metric("expected_members", lease_group="collectors") is None
    assert operator.metric("holder_state", state="holding", lease_group="collectors") == 1

    dying.kill()
    api.create_lease("moving", group="web")
    api.patch_lease("moving", {"metadata": {"labels": {"k8s.io/component": "collectors"}}})
    outlast_a_collection(api, group="collectors")
    wait_for_value(lambda: api.lease_names("web"), {staying.lease_name})
    wait_for_value(lambda: operator.metric("leases", state="stale", lease_group="collectors"), 1)
    wait_for_value(lambda: operator.metric("leases", state="stale", lease_group="web"), 0)
    assert len(api.audit(verb="watch")) == 1


def test_a_stable_id_keeps_one_lease_across_restarts(api, start):
    assert start("hold", stable_id="vm").wait_ready().terminate() == 0
    before = api.get_lease(STABLE_NAME)
    second = start("hold", stable_id="vm", release=True).wait_ready()
    (after,) = api.list_leases()
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["spec"]["holderIdentity"] != before["spec"]["holderIdentity"]
    assert after["spec"]["leaseTransitions"] == 1
    assert second.terminate() == 0
    assert api.lease_names() == set()


def test_two_processes_with_one_id_do_not_fight(api, start):
    older = start("hold", stable_id="vm", hostname="older").wait_ready()
    newer = start("hold", stable_id="vm", hostname="newer").wait_ready()
    older.wait_for_log("displaced: newer_")
    looks = len(api.audit(verb="get"))
    wait_until(lambda: len(api.audit(verb="get")) >= looks + 8)
    assert (state_of(older), state_of(newer)) == ("displaced", "holding")
    status, reason = older.get("/readyz")
    assert status == 503
    assert "displaced" in reason
    assert api.get_lease(STABLE_NAME)["spec"]["leaseTransitions"] == 1

    newer.kill()
    older.wait_ready()
    spec = api.get_lease(STABLE_NAME)["spec"]
    assert (spec["holderIdentity"][:6], spec["leaseTransitions"]) == ("older_", 2)


def test_a_process_never_releases_its_successors_lease(api, start):
    # With this interval it has not noticed its successor when it exits.
    slow = {"renew_interval": "1m", "lease_duration": "1h"}
    older = start("hold", stable_id="vm", release=True, **slow).wait_ready()
    start("hold", stable_id="vm").wait_ready()
    uid = api.get_lease(STABLE_NAME)["metadata"]["uid"]
    assert older.terminate() == 0
    assert "to its new holder" in older.log
    assert api.get_lease(STABLE_NAME)["metadata"]["uid"] == uid
