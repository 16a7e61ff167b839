"""What members say about themselves, over gRPC."""

import grpc

from lease_identity.serve.v1 import members_pb2 as pb
from tests.serve.calls import Event, read_until, refusal
from tests.support.pods import Pod
from tests.support.waiting import wait_until


def test_a_sidecar_serves_the_new_fields_under_masks(api, start, socket_path, client):
    flags = {"pod": "shop/web-0", "address": "web:80", "data": {"a": "x,\n"}, "stats": True}
    name = start("hold", socket=socket_path, **flags).wait_ready().lease_name

    def get(*paths):
        return client.get(name, field_mask={"paths": paths}).member

    client.wait_synced()
    watch = client.watch()
    first = read_until(watch, Event.SYNCED)[0].member
    assert (first.namespace, first.group) == (api.namespace, "kube-apiserver")
    assert (first.pod, first.address) == (pb.Pod(namespace="shop", name="web-0"), "web:80")
    assert first.acquire_time == api.get_lease(name)["spec"]["acquireTime"]
    assert first.stats.linux.process_count >= 1
    assert not first.stats.HasField("windows")

    assert get("data", "pod.name", "pod.node", "stats.windows.commit_bytes") == pb.Member(
        name=name, data={"a": "x,\n"}, pod=pb.Pod(name="web-0")
    )
    for wrong in ("data.a", "pod.nmae", "pod.conditions.type", "pod.", ""):
        message = refusal(lambda wrong=wrong: get(wrong), grpc.StatusCode.INVALID_ARGUMENT)
        assert f"no field {wrong!r}" in message

    wait_until(lambda: get("stats").stats != first.stats)
    api.create_lease("next")
    event = next(watch)
    assert (event.type, event.member.name) == (Event.ADDED, "next")

    for annotation, takes_keys in (("takes-keys", True), ("draining", False)):
        annotations = {f"lease-identity/{annotation}": "true"}
        api.patch_lease("next", {"metadata": {"annotations": annotations}})
        event = next(watch)
        assert (event.type, event.member.takes_keys) == (Event.MODIFIED, takes_keys)


def test_an_operator_adds_the_details_of_a_pod_and_they_count_as_a_change(
    api, start, socket_path, client
):
    pod = Pod(api, "web-0")
    name = start(socket=socket_path, pods=True, **pod.flags).wait_ready().lease_name
    watch = client.wait_synced().watch(field_mask={"paths": ["pod"]})
    # The Lease may be seen before its pod.
    before = next(event.member.pod for event in watch if event.member.pod.HasField("node"))
    assert client.get(name).member.pod == before
    assert before.node == "node-1"
    assert before.ips == ["10.0.0.5", "fd00::5"]
    assert before.conditions == [pb.Pod.Condition(type="Ready", status="True")]
    assert not before.HasField("deletion_time")

    deletion_time = api.call("DELETE", pod.path)["metadata"]["deletionTimestamp"]
    event = read_until(watch, Event.MODIFIED)[-1]
    assert event.member.pod.deletion_time == deletion_time
