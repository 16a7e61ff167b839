"""`run --pods`: notes from the kubelet's reports, and the pods' details in the members API."""

import json
import sys
import time

import pytest
from aiohttp import web

from tests.faults.injections import end_in_error, lose_reply, pass_on, refuse, swallow
from tests.faults.member import Member
from tests.faults.outages import frozen
from tests.support.api import RUN_VERBS
from tests.support.members_api import MembersApi
from tests.support.notes import note_of, note_writes
from tests.support.pods import Pod
from tests.support.waiting import wait_for_value, wait_until

# Such a member stays live for the whole test, unless it gets a note.
SLOW = {"renew_interval": "10m", "lease_duration": "1h"}
CRASHED = ("stale", "OOMKilled", True)
LIVE = ("live", None, False)


@pytest.fixture
def members():
    return MembersApi()


@pytest.fixture
def operator(api, start, members, proxy, tmp_path):
    """Starts `run --pods` behind the proxy. Its account is in `.account`."""

    def operator(*pod_verbs, **flags):
        member = Member("operator", api, tmp_path)
        member.cluster = {"server": proxy.url, "certificate-authority": str(proxy.ca_file)}
        api.grant_pods(member.account, *pod_verbs)
        flags |= {"group": "operators", "watch_group": "web", "members_listen": members.address}
        instance = start(kubeconfig=member.write_kubeconfig(), pods=True, **flags).wait_ready()
        instance.account = member.account
        return instance

    return operator


@pytest.fixture
def holder(start):
    def holder(pod, **flags):
        return start("hold", group="web", **SLOW | pod.flags | flags).wait_ready()

    return holder


def crash(instance, pod, container="app"):
    instance.kill()
    pod.crash(container, at=time.time() + 1)


def node_of(members, instance):
    member = members.member(instance.lease_name)
    return member["pod"].get("node") if member else "the member is not served"


def on_pods(fault):
    async def selective(exchange):
        return await (fault if exchange.request.path.endswith("/pods") else pass_on)(exchange)

    return selective


def test_three_operators_write_one_note_and_no_pod(api, start, holder, cli):
    foreign_finalizer = ["kopf.zalando.org/KopfFinalizerMarker"]
    pod, other = Pod(api, "web-0", finalizers=foreign_finalizer), Pod(api, "web-1")
    operators = [start(group="operators", watch_group="web", pods=True) for _ in range(3)]
    reader = api.create_account(["list", "watch"]).kubeconfig
    observer = start("observe", group="web", kubeconfig=reader, log_format="json")
    victim, survivor = holder(pod), holder(other)
    wait_until(lambda: len(api.audit(verb="list", resource="pods")) >= 3)
    wait_for_value(lambda: observer.wait_ready().metric("leases", state="live"), 2)
    before = api.get_lease(victim.lease_name)
    time.sleep(1)  # Only a later second would show a stamp that has moved.

    crash(victim, pod)

    wait_for_value(lambda: observer.metric("leases", state="live"), 1)
    after = api.get_lease(victim.lease_name)
    assert note_of(api, victim.lease_name) == {
        "renewTime": before["spec"]["renewTime"],
        "reason": "OOMKilled",
        "message": "exit code 137",
        "ended": True,
    }
    assert after["spec"] == before["spec"]
    assert before["metadata"]["managedFields"][0] in after["metadata"]["managedFields"]
    assert note_of(api, survivor.lease_name) is None
    assert "web-0   OOMKilled" in cli("status", group="web", kubeconfig=reader).stdout

    line = json.loads(observer.wait_for_log('.*"event": "stale".*\n')[0])
    assert (line["pod"], line["reason"]) == (f"{api.namespace}/web-0", "OOMKilled")
    api.delete_lease(victim.lease_name)
    assert survivor.terminate() == 0
    wait_for_value(lambda: sorted(observer.events[-2:]), ["left", "removed"])
    assert f"{victim.lease_name} (" in observer.wait_for_log(".*while it was not live.*")[0]

    api.call("DELETE", pod.path)
    for each in operators:
        assert each.terminate() == 0
    assert len(note_writes(api, victim.lease_name)) == 1
    assert sum(each.log.count("wrote a down note") for each in operators) == 1
    assert {each.verb for each in api.audit(resource="pods")} == {"list", "watch"}
    assert all("labelSelector=lease-identity" in each.uri for each in api.audit(resource="pods"))


def test_a_forced_deletion_leaves_it_live_and_only_takes_its_details(
    api, operator, holder, members
):
    operator("list", "watch")
    pod, control_pod = Pod(api, "web-0"), Pod(api, "web-1")
    running, control = holder(pod), holder(control_pod)
    wait_for_value(lambda: node_of(members, running), "node-1")
    api.call("DELETE", pod.path)
    details = wait_until(
        lambda: members.member(running.lease_name)["pod"], satisfies=lambda pod: pod["deletionTime"]
    )
    assert details["ips"] == ["10.0.0.5", "fd00::5"]
    assert {"type": "Ready", "status": "True"}.items() <= details["conditions"][0].items()

    pod.force_deletion()
    Pod(api, "web-0").crash()  # Another pod with the same name.
    crash(control, control_pod)

    wait_for_value(lambda: members.verdict(control.lease_name), CRASHED)
    assert members.verdict(running.lease_name) == LIVE
    assert members.member(running.lease_name)["pod"].keys() == {"namespace", "name", "uid"}


def test_a_sidecar_cancels_the_note_when_its_server_is_back(api, operator, holder):
    operator("list", "watch")
    pod = Pod(api, "web-0", containers=("identity", "server"))
    sidecar = holder(pod, server_container="server", renew_interval="500ms", stats=True)
    with frozen(sidecar.pid):
        pod.crash("server")
        assert wait_until(lambda: note_of(api, sidecar.lease_name))["ended"] is False
        time.sleep(1)  # The next renewal must not be in the second of the crash.
    wait_for_value(lambda: note_of(api, sidecar.lease_name), None)
    renewals = sidecar.metric("renewals_total", result="success")
    wait_until(lambda: sidecar.metric("renewals_total", result="success") > renewals + 3)
    assert len(note_writes(api, sidecar.lease_name)) == 1
    assert "the stats are those of this sidecar; it cannot see the container server" in sidecar.log


@pytest.mark.parametrize("granted", [(), ("list",)])
def test_without_permission_it_says_so_once_and_catches_up_later(
    api, operator, holder, members, granted
):
    instance = operator(*granted)
    pod = Pod(api, "web-0")
    victim = holder(pod, renew_interval="500ms")
    verb = "watch" if granted else "list"
    wait_until(lambda: sum(each.status == 403 for each in api.audit(resource="pods")) >= 3)
    (warning,) = (line for line in instance.log.splitlines() if "pods" in line and "WARN" in line)
    assert f"cannot watch the pods: the verb '{verb}' on pods is not granted" in warning
    assert "a crash shows only after missed renewals" in warning
    assert "kopf" not in instance.log

    victim.kill()
    wait_for_value(lambda: members.verdict(victim.lease_name), ("stale", None, False))
    assert instance.get("/readyz")[0] == 200

    pod.crash()
    api.grant_pods(instance.account, "list", "watch")
    wait_for_value(lambda: members.verdict(victim.lease_name), CRASHED)
    instance.wait_for_log("can watch the pods again")
    assert instance.terminate() == 0


@pytest.mark.parametrize(
    "fault",
    [refuse(500), refuse(429, retry_after=3600), refuse(401), swallow, end_in_error(500)],
    ids=["500", "429", "401", "silence", "error event"],
)
def test_details_are_left_out_while_pods_cannot_be_watched(
    api, operator, holder, members, proxy, fault
):
    instance = operator("list", "watch")
    pod, vanishing_pod = Pod(api, "web-0"), Pod(api, "web-1")
    victim, orphan = holder(pod), holder(vanishing_pod)
    wait_for_value(lambda: [node_of(members, each) for each in (victim, orphan)], ["node-1"] * 2)

    with proxy.injecting(on_pods(fault)) as requests:
        wait_for_value(lambda: node_of(members, victim), None)
        instance.wait_for_log("cannot watch the pods")
        vanishing_pod.force_deletion()
        crash(victim, pod)
    assert sum(each.request.path.endswith("/pods") for each in requests) < 40

    wait_for_value(lambda: members.verdict(victim.lease_name), CRASHED)
    wait_for_value(lambda: [node_of(members, each) for each in (victim, orphan)], ["node-1", None])
    assert members.verdict(orphan.lease_name) == LIVE
    assert "Traceback" not in instance.log


def test_discovery_lacks_pods_at_the_start(api, operator, holder, members, proxy):
    async def without_pods(exchange):
        if exchange.request.path == "/api/v1":
            return web.json_response({"resources": []})
        return await pass_on(exchange)

    with proxy.injecting(without_pods):
        instance = operator("list", "watch")
        instance.wait_for_log("cannot watch the pods: no answer about pods for 10s")
    running = holder(Pod(api, "web-0"))
    wait_for_value(lambda: node_of(members, running), "node-1")


@pytest.mark.parametrize("fault", [refuse(500), lose_reply], ids=["refused", "reply lost"])
def test_a_note_is_retried_even_after_its_pod_has_gone(
    api, operator, holder, members, proxy, fault
):
    async def on_notes(exchange):
        return await (fault if "fieldManager" in exchange.request.query else pass_on)(exchange)

    instance = operator("list", "watch")
    pod = Pod(api, "web-0")
    victim = holder(pod)
    wait_for_value(lambda: node_of(members, victim), "node-1")
    with proxy.injecting(on_notes, "update"):
        crash(victim, pod)
        instance.wait_for_log("cannot write down notes")
        pod.force_deletion()
        wait_for_value(lambda: node_of(members, victim), None)
    wait_for_value(lambda: members.verdict(victim.lease_name), CRASHED)
    assert len(wait_until(lambda: note_writes(api, victim.lease_name))) == 1


def test_install_watches_pods_and_a_403_does_not_end_the_operator(api, launcher, holder, tmp_path):
    account = api.create_account(RUN_VERBS)
    keywords = {"namespace": api.namespace, "watch_group": "web", "renew_interval": 0.5}
    file = tmp_path / "my_operator.py"
    file.write_text(
        f"import lease_identity.operator\nlease_identity.operator.install(pods=True, **{keywords})"
    )
    words = [sys.executable, "-m", "kopf", "run", file, "--standalone", "-n", api.namespace]
    instance = launcher.spawn(words, {"KUBECONFIG": account.kubeconfig})
    instance.wait_for_log("cannot watch the pods")

    pod = Pod(api, "web-0")
    victim = holder(pod)
    crash(victim, pod)
    api.grant_pods(account, "list", "watch")

    assert wait_until(lambda: note_of(api, victim.lease_name))["reason"] == "OOMKilled"
    assert instance.terminate() == 0
    assert api.lease_names() == {victim.lease_name}
