"""One tenant, or one policy, must not cost the others."""

import contextlib

import pytest

from tests.faults.cluster.test_all_namespaces import TIMINGS, hold, live
from tests.support.collection import name_of, outlast_a_collection
from tests.support.leases import OURS, lease_document
from tests.support.members_api import MembersApi
from tests.support.small_limit import LIMIT, WITH_FEW_GROUPS
from tests.support.waiting import wait_for_value, wait_until

TEAM = {"label": "team=a"}


@contextlib.contextmanager
def requiring_a_team_label(api):
    path, metadata = "/apis/admissionregistration.k8s.io/v1", {"name": api.namespace}
    rule = {
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "resources": ["leases"],
        "operations": ["CREATE", "UPDATE"],
    }
    policy = {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        },
        "validations": [{"expression": "'team' in object.metadata.labels", "message": "no team"}],
    }
    binding = {"policyName": api.namespace, "validationActions": ["Deny"]}
    objects = {"validatingadmissionpolicies": policy, "validatingadmissionpolicybindings": binding}

    def trial() -> int:
        return api.request("POST", f"{api.leases_path}?dryRun=All", lease_document())[0]

    for resource, spec in objects.items():
        api.call("POST", f"{path}/{resource}", {"metadata": metadata, "spec": spec})
    try:
        wait_for_value(trial, 422)
        yield
    finally:
        for resource in objects:
            api.call("DELETE", f"{path}/{resource}/{api.namespace}")


@pytest.mark.parametrize("scope", ["all_namespaces", "all_groups"])
def test_a_refused_lease_stays_and_costs_only_its_own_group(team, start, scope):
    shop = team("shop")
    refused, _ = hold(start, shop).wait_ready(), hold(start, shop, "api", **TEAM).wait_ready()
    operator = start(namespace=shop.namespace, **{scope: True}, **TEAM, **TIMINGS).wait_ready()
    web, uid = (shop.namespace, "web"), shop.get_lease(refused.lease_name)["metadata"]["uid"]
    wait_for_value(lambda: live(operator).get(web), 1)

    def is_right_or_absent() -> bool:
        assert live(operator).get(web) in (1, None)
        return True

    with requiring_a_team_label(shop):
        for _ in range(2):  # Longer than the Lease's duration and the required silence together.
            control = name_of(
                shop.create_lease(group="api", age=7200, annotations=OURS, labels={"team": "a"})
            )
            wait_until(lambda name=control: is_right_or_absent() and not shop.get_lease(name))
        assert (live(operator).get(web), live(operator)[shop.namespace, "api"]) == (None, 1)
        operator.wait_ready().wait_for_log(f"may be alive .{refused.lease_name}: .*no team")

    wait_until(lambda: is_right_or_absent() and web in live(operator))
    assert shop.get_lease(refused.lease_name)["metadata"]["uid"] == uid


def test_a_dead_lease_that_is_refused_leaves_healthy_groups_their_counts(team, start):
    shop = team("shop")
    dead = hold(start, shop, "old").wait_ready()
    hold(start, shop, renew_interval="10m", lease_duration="1h", **TEAM).wait_ready()
    dead.kill()
    with requiring_a_team_label(shop):
        operator = start("run", "-A", **TIMINGS).wait_ready()
        operator.wait_for_log("no team")
        outlast_a_collection(shop, group="web", annotations=OURS, labels={"team": "a"})
        assert live(operator)[shop.namespace, "web"] == 1
    wait_until(lambda: not shop.get_lease(dead.lease_name))


def test_a_namespace_with_too_many_groups_suffers_alone(team, start, cli):
    flood, shop, members = team("flood"), team("shop"), MembersApi()
    for number in range(2 * LIMIT):
        flood.create_lease(group=f"g{number}")
    hold(start, shop, address="10.0.0.1:80").wait_ready()
    start(
        "run", "-A", members_listen=members.address, prefix=WITH_FEW_GROUPS, **TIMINGS
    ).wait_ready()

    status, (target,) = members.get(f"/v1/targets?namespace={shop.namespace}")
    assert (status, target["targets"]) == (200, ["10.0.0.1:80"])
    assert members.get(f"/v1/targets?namespace={flood.namespace}")[0] == 503
    result = cli("status", "-A", namespace=None, prefix=WITH_FEW_GROUPS)
    assert (result.returncode, shop.namespace in result.stdout) == (3, True)
    assert f"some are left out in {flood.namespace}" in result.stderr


def test_a_restart_of_the_apiserver_does_not_make_fast_members_stale(api, team, start):
    shop = team("shop")
    for _ in range(3):
        hold(start, shop, lease_duration="1h")
    operator = start("run", "-A", renew_interval="10s", lease_duration="1h").wait_ready()
    web = shop.namespace, "web"
    wait_for_value(lambda: live(operator).get(web), 3)
    synced = operator.metric("last_sync_timestamp_seconds", lease_group="web")

    api.plane.stop_apiserver()
    api.plane.start_apiserver()

    def has_recovered() -> bool:
        assert live(operator).get(web) in (3, None)
        return operator.metric("last_sync_timestamp_seconds", lease_group="web") > synced + 20

    wait_until(has_recovered, 90)


def test_prune_keeps_a_refused_lease_although_another_can_be_written(team, cli):
    shop, ours = team("shop"), {"lease-identity/renew-interval": "500ms"}
    shop.create_lease("a", age=7200, annotations=ours, labels={"team": "a"})
    shop.create_lease("b", age=7200, annotations=ours)
    with requiring_a_team_label(shop):
        result = cli("prune", namespace=shop.namespace)
    assert (result.returncode, "no team" in result.stderr) == (3, True)
    assert "b" in shop.lease_names()
