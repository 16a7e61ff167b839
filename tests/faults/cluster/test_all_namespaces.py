"""`run -A` and `observe -A`."""

import json
import time
from datetime import UTC, datetime

import grpc
import pytest

from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import MembersStub
from tests.faults.hosts import wait_for_renewals
from tests.faults.outages import broken_webhook, frozen
from tests.support.audit import read_audit_log
from tests.support.collection import LONG_AGO, name_of, outlast_a_collection
from tests.support.leases import DEFAULT_GROUP, OURS
from tests.support.members_api import MembersApi
from tests.support.pods import Pod
from tests.support.waiting import wait_for_value, wait_until
from tests.support.workloads import Workload

# On a busy machine, a shorter interval makes members late.
TIMINGS = {"renew_interval": "1s", "lease_duration": "4s"}


def live(instance) -> dict[tuple[str, str], float]:
    return {
        (each.labels["lease_namespace"], each.labels["lease_group"]): each.value
        for each in instance.metrics()
        if each.name == "lease_identity_leases" and each.labels["state"] == "live"
    }


def hold(start, api, group="web", **flags):
    return start("hold", namespace=api.namespace, group=group, **TIMINGS | flags)


@pytest.mark.parametrize("command", ["run", "observe"])
def test_groups_and_their_series_come_and_go_on_one_watch(command, api, team, start):
    shop, mail, began = team("shop"), team("mail"), datetime.now(UTC)
    instance = start(command, "-A", renew_interval="1s").wait_ready()
    own = {(api.namespace, DEFAULT_GROUP): 1} if command == "run" else {}

    holders = [hold(start, shop), hold(start, mail), hold(start, mail)]
    workload = Workload(shop, "empty", 2)
    groups = {(shop.namespace, "web"): 1, (mail.namespace, "web"): 2, (shop.namespace, "empty"): 0}
    wait_for_value(lambda: live(instance), own | groups)
    assert instance.metric("expected_members", lease_group="empty") == 2
    assert instance.metric("expected_members", lease_group="web") is None

    instance.wait_for_log(f"counting group {shop.namespace}/web")
    workload.delete()
    assert [holder.terminate() for holder in holders] == [0] * 3
    wait_for_value(lambda: live(instance), own)
    text = instance.get("/metrics")[1]
    assert shop.namespace not in text
    assert mail.namespace not in text
    requests = read_audit_log(api.plane.audit_log, mentioning='"verb":"watch"')
    assert [each.namespace for each in requests if each.received > began] == [None]
    instance.wait_for_log(f"group {shop.namespace}/web is gone")


def test_a_webhook_in_one_namespace_costs_only_its_counts_and_no_lease(api, team, start):
    shop, mail = team("shop"), team("mail")
    holder, _ = hold(start, shop), hold(start, mail)
    members = MembersApi()
    operator = start("run", "-A", members_listen=members.address, **TIMINGS).wait_ready()
    rest = {(api.namespace, DEFAULT_GROUP): 1, (mail.namespace, "web"): 1}
    wait_for_value(lambda: live(operator), rest | {(shop.namespace, "web"): 1})
    uid = shop.get_lease(holder.lease_name)["metadata"]["uid"]

    def shop_is_right_or_absent() -> bool:
        assert live(operator).get((shop.namespace, "web")) in (1, None)
        return True

    with broken_webhook(shop):
        for _ in range(2):  # Longer than the Lease's duration and the required silence together.
            control = name_of(mail.create_lease(group="web", age=LONG_AGO, annotations=OURS))
            wait_until(lambda name=control: shop_is_right_or_absent() and not mail.get_lease(name))
        wait_for_value(lambda: live(operator), rest)
        operator.wait_ready()
        assert operator.metric("view_current", lease_namespace=shop.namespace) == 0
        assert "dry-run renewal of a silent member's Lease fails" in operator.log
        assert "failed calling webhook" in operator.log
        assert members.get(f"/v1/members?namespace={shop.namespace}&group=web")[0] == 503
        assert members.get(f"/v1/targets?namespace={mail.namespace}") == (200, [])
        groups = members.get("/v1/members")[1]["groups"]
        assert [each["namespace"] for each in groups if each["counts"] is None] == [shop.namespace]

    wait_until(lambda: shop_is_right_or_absent() and len(live(operator)) == 3)
    assert shop.get_lease(holder.lease_name)["metadata"]["uid"] == uid
    assert shop.audit(verb="delete") == []


def test_a_namespace_in_which_everyone_died_is_counted_and_collected(team, start):
    shop = team("shop")
    Workload(shop, "web", 1)
    holder, operator = (
        hold(start, shop, lease_duration="8s"),
        start("run", "-A", **TIMINGS).wait_ready(),
    )
    wait_for_value(lambda: live(operator).get((shop.namespace, "web")), 1)

    holder.kill()
    killed_at = datetime.now(UTC)  # Its last renewal may still land, but is dated earlier.
    wait_for_value(lambda: operator.metric("leases", lease_group="web", state="stale"), 1)
    renewed = shop.get_lease(holder.lease_name)["spec"]["renewTime"]
    assert datetime.fromisoformat(renewed) < killed_at
    assert {"dryRun=All" in each.uri for each in shop.audit(verb="patch")} == {True}
    wait_for_value(shop.lease_names, set())
    wait_for_value(lambda: live(operator).get((shop.namespace, "web")), 0)


def test_it_deletes_only_our_leases_and_none_of_kubernetes(api, team, start):
    shop, system = team("shop"), api.in_namespace("kube-system")
    foreign = {name_of(shop.create_lease(group=group, age=LONG_AGO)) for group in ("web", "other")}
    in_system = name_of(system.create_lease(group="web", age=LONG_AGO, annotations=OURS))
    try:
        operator = start("run", "-A").wait_ready()
        Workload(shop, "web", 0)
        outlast_a_collection(shop, group="web", annotations=OURS)
        outlast_a_collection(shop, group="web", annotations=OURS)
        assert shop.lease_names() == foreign
        assert system.get_lease(in_system) is not None
        assert (shop.namespace, "other") not in live(operator)
        assert operator.metric("gc_active", lease_namespace="kube-system") == 0
    finally:
        system.delete_lease(in_system)


def test_pods_are_watched_in_every_namespace(team, start):
    shop = team("shop")
    pod = Pod(shop, "web-1")
    holder = hold(start, shop, lease_duration="1h", **pod.flags).wait_ready()
    operator = start("run", "-A", pods=True, events=True, **TIMINGS).wait_ready()
    wait_for_value(lambda: live(operator).get((shop.namespace, "web")), 1)

    holder.kill()
    pod.crash(at=time.time() + 1)
    (event,) = wait_until(shop.events)
    assert event["note"].endswith("is down: OOMKilled (exit code 137)")
    assert (event["regarding"]["kind"], event["regarding"]["uid"]) == ("Pod", pod.uid)


def test_the_members_api_follows_the_groups(api, team, start, cli, tmp_path_factory):
    shop, mail = team("shop"), team("mail")
    members, socket = MembersApi(), tmp_path_factory.mktemp("s") / "s"
    observer = start(
        "observe", "-A", namespace=None, members_listen=members.address, socket=socket
    ).wait_ready()
    assert members.get("/v1/members") == (200, {"groups": []})
    assert members.get("/v1/members?group=web")[0] == 404

    holder = hold(start, shop, address="10.0.0.1:80")
    hold(start, mail, address="10.0.0.2:80")
    wait_for_value(lambda: len(live(observer)), 2)
    assert members.get("/v1/members?group=web")[0] == 400
    targets = members.get("/v1/targets?group=web")[1]
    assert [each["targets"] for each in targets] == [["10.0.0.2:80"], ["10.0.0.1:80"]]

    def without_members(document):
        return [
            each | {"members": len(each["members"]), "missing": None} for each in document["groups"]
        ]

    printed = json.loads(cli("status", "-A", namespace=None, output="json").stdout)
    assert without_members(members.get("/v1/members")[1]) == without_members(printed)

    with grpc.insecure_channel(f"unix:{socket}") as channel:
        request = pb.WatchMembersRequest(namespace=shop.namespace, group="web")
        events = MembersStub(channel).WatchMembers(request, timeout=60)
        assert next(events).member.name == holder.lease_name
        assert next(events).type == pb.WatchMembersResponse.SYNCED
        holder.terminate()
        assert next(events).type == pb.WatchMembersResponse.DELETED
        with pytest.raises(grpc.RpcError) as ended:
            next(events)
        assert ended.value.code() is grpc.StatusCode.NOT_FOUND
        listed = MembersStub(channel).ListMembers(pb.ListMembersRequest(group="web"))
        assert [member.namespace for member in listed.members] == [mail.namespace]


def test_after_an_outage_a_slow_group_gets_its_own_time(api, team, start):
    shop = team("shop")
    holder = hold(start, shop, renew_interval="3s", lease_duration="12s").wait_ready()
    operator = start("run", "-A").wait_ready()
    wait_for_value(lambda: live(operator).get((shop.namespace, "web")), 1)
    uid = shop.get_lease(holder.lease_name)["metadata"]["uid"]

    # A slow holder may not retry for most of its interval. Pause it between two renewals, because
    # a write that waits in the apiserver would arrive when etcd is back.
    wait_for_renewals(shop, holder.lease_name, 1)
    holder.pause()
    with frozen(api.plane.etcd_pid):
        time.sleep(13)  # The Lease is now expired.
    operator.wait_ready()
    assert operator.metric("view_current", lease_group="web") == 0
    holder.resume()

    assert wait_until(
        lambda: live(operator).get((shop.namespace, "web")), satisfies=lambda n: n is not None
    )
    assert shop.get_lease(holder.lease_name)["metadata"]["uid"] == uid
