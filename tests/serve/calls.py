"""Calling the members API as a program on the node would."""

import grpc
import pytest

from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import MembersStub
from tests.support.waiting import DEFAULT_TIMEOUT, wait_until

Event = pb.WatchMembersResponse

# A Lease that nobody renews stays live for four of these intervals.
SLOW_HOLDER = {"lease-identity/renew-interval": "10m"}
# About 24 kB, the maximum size of a member.
HEAVY_LABELS = {f"{'.'.join(['p' * 60] * 4)}/{n:063}": "v" * 63 for n in range(64)}


class Client:
    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.stub = MembersStub(channel)

    def list(self, **request) -> pb.ListMembersResponse:
        return self.stub.ListMembers(pb.ListMembersRequest(**request), timeout=DEFAULT_TIMEOUT)

    def get(self, name: str, **request) -> pb.GetMemberResponse:
        request = pb.GetMemberRequest(name=name, **request)
        return self.stub.GetMember(request, timeout=DEFAULT_TIMEOUT)

    def watch(self, **request):
        return self.stub.WatchMembers(pb.WatchMembersRequest(**request), timeout=120)

    def wait_synced(self, **request) -> "Client":
        wait_until(lambda: code_of(lambda: self.list(**request)) is grpc.StatusCode.OK)
        return self


def code_of(call) -> grpc.StatusCode:
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def refusal(call, code: grpc.StatusCode) -> str:
    """The message of a call that must fail with this code."""
    with pytest.raises(grpc.RpcError) as raised:
        call()
    assert raised.value.code() is code, raised.value
    return raised.value.details()


def read_until(watch, last: int) -> list[Event]:
    events = [next(watch)]
    while events[-1].type != last:
        events.append(next(watch))
    return events


def gist(event: Event) -> tuple[str, str, str]:
    member = event.member
    return Event.Type.Name(event.type), member.name, pb.Member.State.Name(member.state)
