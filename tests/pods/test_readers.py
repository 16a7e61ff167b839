"""The missing pods in `status`, the members API and the metrics."""

import json

import grpc
import pytest

from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import MembersStub
from tests.support.api import READ_VERBS, new_namespace_name
from tests.support.members_api import MembersApi
from tests.support.pods import Pod, waiting, whole_second
from tests.support.waiting import wait_for_value, wait_until
from tests.support.workloads import Workload

BAD_IMAGE = waiting("ImagePullBackOff", 'Back-off pulling image "wbe"\n\x1b[2J')


def member_in(api, pod, namespace=None):
    annotations = {
        "lease-identity/renew-interval": "10m",
        "lease-identity/pod": f"{namespace or api.namespace}/{pod.name}",
        "lease-identity/pod-uid": pod.uid,
    }
    return api.create_lease(group="web", duration=3600, annotations=annotations)["metadata"]["name"]


@pytest.fixture
def broken(api):
    """One pod of the group `web` has a member, and this one cannot pull its image."""
    member_in(api, Pod(api, "web-0", image="web:1.4"))
    (pod := Pod(api, "web-1")).set_state("app", BAD_IMAGE, phase="Pending", conditions=[])
    return pod


def test_status_names_the_pod_and_shows_the_tag(api, cli, broken):
    result = cli("status", group="web")
    _, row, line, summary = result.stdout.splitlines()
    assert (result.returncode, result.stderr, summary, row.split()[-1]) == (0, "", "1 live", "1.4")
    assert line.startswith("missing pod web-1: ImagePullBackOff for ")
    assert line.endswith(r'on node-1: container app: Back-off pulling image "wbe"\n\x1b[2J')

    (found,) = json.loads(cli("status", group="web", output="json").stdout)["missing"]
    assert [*found] == ["pod", "node", "reason", "message", "sinceSeconds"]


def test_without_permission_status_says_so_in_one_line(api, cli, broken):
    result = cli(
        "status", group="web", output="json", kubeconfig=api.create_account(READ_VERBS).kubeconfig
    )
    assert (result.returncode, json.loads(result.stdout)["missing"]) == (0, None)
    (line,) = result.stderr.splitlines()
    assert "cannot name the missing pods: the verb 'list' on pods is not granted" in line


def test_with_only_missing_pods_status_suggests_no_other_group(api, cli):
    api.create_lease(group="other")
    Pod(api, "web-0").set_state("app", BAD_IMAGE)
    result = cli("status", group="web")
    assert (result.stderr, result.stdout[:17]) == ("", "missing pod web-0")


def test_a_stuck_rollout_shows_but_keeps_the_exit_status(api, cli, broken):
    Workload(api, "web", 1)
    broken.report(
        conditions=[
            {
                "type": "Ready",
                "status": "False",
                "lastTransitionTime": whole_second(broken.started - 900),
            }
        ]
    )
    result = cli("status", all_groups=True)
    assert (result.returncode, result.stdout.splitlines()[1].split()[-1]) == (0, "stuck")
    assert f"missing pod web-1 in {api.namespace}/web: ImagePullBackOff for 16m" in result.stdout


def test_two_members_in_one_pod_count_once(api, cli):
    Workload(api, "web", 2)
    pod, _ = Pod(api, "web-0"), Pod(api, "web-1")
    member_in(api, pod), member_in(api, pod)
    result = cli("status", group="web", expected="auto")
    line, summary = result.stdout.splitlines()[-2:]
    assert (result.returncode, summary) == (1, "2 live (expected 2; their servers run in 1 pod)")
    assert line.startswith("missing pod web-1: NoLease")
    gate = cli("wait", "--timeout=0", group="web", expected="auto")
    assert (gate.returncode, "2 live in 1 pod (expected 2)" in gate.stderr) == (1, True)


def test_watch_follows_the_pods_in_a_namespace_that_a_member_names(api, start):
    (other := api.in_namespace(new_namespace_name())).create_namespace()
    member_in(api, Pod(other, "web-0"), other.namespace)
    status = start("status", "--watch", group="web")
    wait_until(lambda: "1 live" in status.output)
    pod = Pod(other, "web-1")
    wait_until(lambda: f"missing pod {other.namespace}/web-1: " in status.output)
    pod.force_deletion()
    wait_until(lambda: f"no longer missing: {other.namespace}/web-1" in status.output)


@pytest.mark.parametrize("command", ["run", "observe"])
def test_the_servers_name_it_and_count_its_crash(api, start, broken, command, tmp_path_factory):
    members, socket = MembersApi(), tmp_path_factory.mktemp("s") / "s"
    scope = {"watch_group": "web"} if command == "run" else {"group": "web"}
    instance = start(
        command, pods=True, members_listen=members.address, socket=socket, **scope
    ).wait_ready()

    def metric(name, **labels):
        return instance.metric(name, lease_group="web", **labels)

    wait_for_value(lambda: metric("missing_pods", reason="ImagePullBackOff"), 1)
    assert (
        metric("missing_pods", reason="OOMKilled")
        == metric("member_down_total", reason="OOMKilled")
        == 0
    )
    assert (
        metric("missing_pod_info", pod="web-1", reason="ImagePullBackOff")
        == metric("live_members")
        == 1
    )
    document = members.get("/v1/members")[1]
    assert ([each["pod"] for each in document["missing"]], document["members"][0]["version"]) == (
        ["web-1"],
        "1.4",
    )

    with grpc.insecure_channel(f"unix:{socket}") as channel:
        stub = MembersStub(channel)
        listed = stub.ListMembers(pb.ListMembersRequest())
        assert ([each.reason for each in listed.missing.pods], listed.members[0].version) == (
            ["ImagePullBackOff"],
            "1.4",
        )
        events = stub.WatchMembers(pb.WatchMembersRequest(with_missing=True), timeout=60)
        broken.force_deletion()
        changed = (each for each in events if each.HasField("missing") and not each.missing.total)
        assert next(changed).view.current

    (lease,) = api.list_leases("web")
    note = {"renewTime": lease["spec"]["renewTime"], "reason": "OOMKilled", "ended": True}
    api.patch_lease(
        lease["metadata"]["name"],
        {"metadata": {"annotations": {"lease-identity/down": json.dumps(note)}}},
    )
    wait_for_value(lambda: metric("member_down_total", reason="OOMKilled"), 1)
    api.delete_lease(lease["metadata"]["name"])
    wait_for_value(lambda: metric("leases", state="stale"), 0)
    assert metric("member_down_total", reason="OOMKilled") == 1


def test_a_zero_is_in_doubt_if_a_pod_that_we_cannot_see_has_a_member(api, cli):
    Workload(api, "web", 0)
    assert cli("status", group="web", expected="auto").returncode == 0
    member_in(api, Pod(api, "web-5d8f-x2x7q", labels={}))
    result = cli("status", group="web", expected="auto")
    assert (result.returncode, "Deployment/web wants 0 pods, but" in result.stderr) == (3, True)
