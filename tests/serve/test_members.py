"""What the members socket answers while the API is healthy."""

import json
import time

from grpc import StatusCode

from lease_identity.serve.v1 import members_pb2 as pb
from tests.serve.calls import HEAVY_LABELS, SLOW_HOLDER, Event, gist, read_until, refusal
from tests.support.waiting import wait_until


def test_list_and_get(api, start, client, socket_path, grpcurl):
    text = "nul\0 esc\x1b line\n \U0001f600 \ud800"
    shown = text.replace("\ud800", "\ufffd")  # The apiserver replaces it.
    annotations = {**SLOW_HOLDER, "lease-identity/hostname": text}
    live = api.create_lease("a", holder=text, labels={"zone": "x"}, annotations=annotations)
    api.create_lease("b", age=60)
    api.create_lease("c", age=7200)
    api.create_lease("d", spec={})
    api.create_lease("e", renew_time="0000-01-01T00:00:00.000000Z")
    api.create_lease("foreign", group="other")
    start("observe", socket=socket_path, renew_interval="10s")

    answer = client.wait_synced().list()
    states = {member.name: pb.Member.State.Name(member.state) for member in answer.members}
    assert states == {"a": "LIVE", "b": "STALE", "c": "EXPIRED", "d": "INVALID", "e": "INVALID"}
    assert answer.view.current
    assert abs(answer.view.as_of.seconds - time.time()) < 60
    assert not answer.next_page_token

    member = client.get("a").member
    assert (member.hostname, member.holder, {**member.labels}) == (shown, shown, {"zone": "x"})
    assert (member.renew_time, member.lease_duration_seconds) == (live["spec"]["renewTime"], 3600)
    assert client.get("b").member.age_seconds > 50
    assert not client.get("d").member.HasField("age_seconds")
    assert "no member 'foreign'" in refusal(lambda: client.get("foreign"), StatusCode.NOT_FOUND)

    first = client.list(page_size=3)
    second = client.list(page_size=3, page_token=first.next_page_token)
    assert [[each.name for each in page.members] for page in (first, second)] == [[*"abc"], [*"de"]]
    assert not second.next_page_token

    mask, masked = {"paths": ["state"]}, pb.Member(name="a", state="LIVE")
    assert client.list(field_mask=mask).members[0] == masked
    assert client.get("a", field_mask=mask).member == masked
    assert next(client.watch(field_mask=mask)).member == masked
    wrong = {"paths": ["state", "labels.zone"]}
    for call in (
        lambda: client.list(field_mask=wrong),
        lambda: client.get("a", field_mask=wrong),
        lambda: next(client.watch(field_mask=wrong)),
    ):
        assert "no field 'labels.zone'" in refusal(call, StatusCode.INVALID_ARGUMENT)

    target, service = f"unix://{socket_path}", "lease_identity.v1.Members"
    assert service in grpcurl(target, "list").split()
    request = json.dumps({"name": "b", "field_mask": mask})
    printed = json.loads(grpcurl("-d", request, target, f"{service}/GetMember"))
    assert printed["member"] == {"name": "b", "state": "STALE"}
    assert printed["view"]["current"] is True
    assert len(json.loads(grpcurl(target, f"{service}/ListMembers"))["members"]) == 5


def test_a_watch_sends_the_members_a_marker_and_each_change(api, start, client, socket_path):
    api.create_lease("old", annotations=SLOW_HOLDER)
    observer = start("observe", socket=socket_path, renew_interval="1s")
    watch = client.wait_synced().watch()
    added, synced = read_until(watch, Event.SYNCED)
    assert gist(added) == ("ADDED", "old", "LIVE")
    assert synced.view.current

    renewed = api.renew_lease("old")["spec"]["renewTime"]  # No change, so no event.
    wait_until(lambda: client.get("old").member.renew_time == renewed)
    assert next(client.watch()).member.renew_time == renewed

    api.create_lease("new")
    assert gist(next(watch)) == ("ADDED", "new", "LIVE")
    assert gist(next(watch)) == ("MODIFIED", "new", "STALE")
    api.renew_lease("new")
    assert gist(next(watch)) == ("MODIFIED", "new", "LIVE")
    api.delete_lease("new")
    assert gist(next(watch)) == ("DELETED", "new", "LIVE")
    api.patch_lease("old", {"metadata": {"labels": {"zone": "y"}}})
    assert {**next(watch).member.labels} == {"zone": "y"}

    assert observer.terminate() == 0
    refusal(lambda: next(watch), StatusCode.UNAVAILABLE)
    assert not socket_path.exists()
    assert "ERROR" not in observer.log


def test_the_watched_group_is_the_default(api, start, client, socket_path):
    api.create_lease("server", group="servers")
    collector = start("run", group="collectors", watch_group="servers", socket=socket_path)

    def names(**request):
        return [member.name for member in client.wait_synced(**request).list(**request).members]

    assert names() == names(group="servers") == ["server"]
    assert names(group="collectors") == [collector.lease_name]
    words = refusal(lambda: client.list(group="other"), StatusCode.INVALID_ARGUMENT)
    assert "collectors or servers" in words


def test_a_group_larger_than_a_message_can_be_listed_and_watched(api, start, client, socket_path):
    names = sorted(api.create_leases(200, labels=HEAVY_LABELS, annotations=SLOW_HOLDER))
    start("observe", socket=socket_path, renew_interval="10s")
    pages = [client.wait_synced().list()]
    while token := pages[-1].next_page_token:
        pages.append(client.list(page_token=token))
    assert sum(page.ByteSize() for page in pages) > 4 * 2**20
    assert [member.name for page in pages for member in page.members] == names
    assert [event.member.name for event in read_until(client.watch(), Event.SYNCED)[:-1]] == names
