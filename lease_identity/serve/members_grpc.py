"""The services of `--socket`: Members and Keys. Their contract is in `v1/members.proto`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from google.protobuf.field_mask_pb2 import FieldMask
from google.protobuf.timestamp_pb2 import Timestamp
from grpc import StatusCode

from lease_identity.ownership.lender import Promise, TooManyClaims
from lease_identity.ownership.taker import KeyTaker
from lease_identity.pods.rules.missing import MissingPod
from lease_identity.pods.rules.status import PodStatus
from lease_identity.runtime.clock import monotonic, slices
from lease_identity.runtime.limits import RateLimit
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import quoted
from lease_identity.serve.group_choice import ChoiceError, NoSuchGroup, NotKnown, one_group
from lease_identity.serve.grpc_server import MOST_WATCHES, Context, OpenWatches, grpc_server
from lease_identity.serve.keys import KeyCalls, Ownership
from lease_identity.serve.mirror import Entry, Event, Mirror, Mirrors, ViewStatus
from lease_identity.serve.socket_file import socket_file
from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import (
    add_KeysServicer_to_server,
    add_MembersServicer_to_server,
)
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.snapshot import Current

_MOST_CALLS = 2 * MOST_WATCHES  # An answer takes memory until its caller has read it.

_CALLS_PER_SECOND = 50
_BURST = 100
_PAGE_BYTES = 1_000_000  # Clients refuse a message over 4 MB by default.
_MOST_MISSING = 1000

_Request = pb.ListMembersRequest | pb.GetMemberRequest | pb.WatchMembersRequest

FIELDS = tuple(pb.Member.DESCRIPTOR.fields_by_name)


@contextlib.asynccontextmanager
async def serve_members(path: str, mirrors: Mirrors, taker: KeyTaker | None) -> AsyncIterator[str]:
    """Listen, and yield the URL."""
    services = [each.full_name for each in pb.DESCRIPTOR.services_by_name.values()]
    async with grpc_server(services, _MOST_CALLS) as server:
        add_MembersServicer_to_server(Members(mirrors), server)
        add_KeysServicer_to_server(Keys(mirrors, taker), server)
        with socket_file(Path(path), lambda at: server.add_insecure_port(_url(at))):
            await server.start()
            yield f"unix:{path}"


def _url(path: Path) -> str:
    return f"unix:{quote(os.fsencode(path))}"


class Members:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors = mirrors
        self._rate = RateLimit(_CALLS_PER_SECOND, _BURST)
        self._watches = OpenWatches()
        # One page at a time. Otherwise, many short slices together would block the event loop.
        self._paging = asyncio.Lock()

    async def ListMembers(
        self, request: pb.ListMembersRequest, context: Context
    ) -> pb.ListMembersResponse:
        mirror, fields = await self._admit(request, context)
        async with self._paging:
            (snapshot, status), after = await _read(mirror, context), request.page_token
            names = sorted(name for name in snapshot.leases if name > after)
            page, size = pb.ListMembersResponse(view=_view(status)), 0
            if not after and (missing := _missing(mirror.missing())) is not None:
                page.missing.CopyFrom(missing)
            async for some in slices(names[: request.page_size or None]):
                for name in some:
                    if size < _PAGE_BYTES:
                        page.members.append(member := _member(mirror.entry(snapshot, name), fields))
                        size += member.ByteSize()
                if size >= _PAGE_BYTES:
                    break
        if len(page.members) < len(names):
            page.next_page_token = page.members[-1].name
        return page

    async def GetMember(
        self, request: pb.GetMemberRequest, context: Context
    ) -> pb.GetMemberResponse:
        mirror, fields = await self._admit(request, context)
        snapshot, status = await _read(mirror, context)
        if request.name not in snapshot.leases:
            view = "the view" if status.reason is None else "the last current view"
            await context.abort(
                StatusCode.NOT_FOUND, f"{view} has no member {quoted(request.name)}"
            )
        member = _member(mirror.entry(snapshot, request.name), fields)
        return pb.GetMemberResponse(member=member, view=_view(status))

    async def WatchMembers(self, request: pb.WatchMembersRequest, context: Context) -> None:
        mirror, fields = await self._admit(request, context)
        await _read(mirror, context)
        async with self._watches.admit(context), mirror.watch() as backlog:
            while event := await backlog.take():
                if event.type == "GONE":
                    await context.abort(StatusCode.NOT_FOUND, "the group is gone")
                if event.type != "MISSING_CHANGED" or request.with_missing:
                    await context.write(_event(event, mirror, fields))
        await context.abort(
            StatusCode.RESOURCE_EXHAUSTED, "this watch fell too far behind; start a new one"
        )

    async def _admit(self, request: _Request, context: Context) -> tuple[Mirror, FieldMask]:
        if not self._rate.allows(monotonic()):
            await context.abort(
                StatusCode.RESOURCE_EXHAUSTED,
                f"more than {_CALLS_PER_SECOND} calls a second; slow down, or use WatchMembers",
            )
        async with _refusing(context, not_known=StatusCode.FAILED_PRECONDITION):
            view = one_group(self._mirrors.reflector, request.namespace, request.group)
        paths = sorted(set(request.field_mask.paths))
        if wrong := [path for path in paths if not is_member_path(path)]:
            await context.abort(
                StatusCode.INVALID_ARGUMENT,
                f"a member has no field {quoted(wrong[0])}; choose from {', '.join(FIELDS)}",
            )
        return self._mirrors.of(view), FieldMask(paths=paths)


class Keys:
    def __init__(self, mirrors: Mirrors, taker: KeyTaker | None) -> None:
        self._attendance = mirrors.attendance
        self._calls = KeyCalls(mirrors.reflector, taker)

    async def GetOwner(self, request: pb.GetOwnerRequest, context: Context) -> pb.GetOwnerResponse:
        async with _refusing(context):
            found = self._calls.owner(request.key, request.namespace, request.group)
        return pb.GetOwnerResponse(owner=self._owner_message(found), mine=found.is_mine)

    async def ClaimKey(self, request: pb.ClaimKeyRequest, context: Context) -> pb.ClaimKeyResponse:
        seconds = request.for_seconds if request.HasField("for_seconds") else None
        async with _refusing(context):
            result = self._calls.claim(request.key, "for_seconds", seconds)
        if not isinstance(result, Promise):
            return pb.ClaimKeyResponse(owner=self._owner_message(result))
        claim = pb.Claim(token=result.token, valid_for_seconds=result.seconds, wanted=result.wanted)
        return pb.ClaimKeyResponse(claim=claim)

    async def ReleaseKey(
        self, request: pb.ReleaseKeyRequest, context: Context
    ) -> pb.ReleaseKeyResponse:
        async with _refusing(context):
            self._calls.release(request.key)
        return pb.ReleaseKeyResponse()

    def _owner_message(self, found: Ownership) -> pb.Member | None:
        if found.owner is None:
            return None
        from_pod = self._attendance.from_pod(found.owner.lease, monotonic())
        return _member(Entry(found.owner, found.as_of, from_pod), FieldMask())


@contextlib.asynccontextmanager
async def _refusing(
    context: Context, not_known: StatusCode = StatusCode.UNAVAILABLE
) -> AsyncIterator[None]:
    codes: dict[type[Exception], StatusCode] = {
        NoSuchGroup: StatusCode.NOT_FOUND,
        NotKnown: not_known,
        TooManyClaims: StatusCode.RESOURCE_EXHAUSTED,
    }
    try:
        yield
    except (ChoiceError, SettingError, TooManyClaims) as error:
        await context.abort(codes.get(type(error), StatusCode.INVALID_ARGUMENT), str(error))


async def _read(mirror: Mirror, context: Context) -> tuple[Current, ViewStatus]:
    group, status = mirror.read()
    if group is None:
        problem = f"there is no view yet: {status.reason}"
        await context.abort(StatusCode.FAILED_PRECONDITION, problem)
    return group, status


def _member(entry: Entry, fields: FieldMask) -> pb.Member:
    status, image_tag = entry.from_pod
    return member_message(
        describe(entry.observed, entry.as_of, image_tag=image_tag), status, fields
    )


def _missing(pods: list[MissingPod] | None) -> pb.MissingPods | None:
    if pods is None:
        return None
    named = [
        pb.MissingPod(
            pod=each.pod,
            node=each.node,
            reason=each.reason,
            message=each.message,
            since_seconds=each.since_seconds,
        )
        for each in pods[:_MOST_MISSING]
    ]
    return pb.MissingPods(pods=named, total=len(pods))


def _view(status: ViewStatus) -> pb.View:
    as_of = Timestamp()
    as_of.FromMilliseconds(round(status.server_time * 1000))
    return pb.View(current=status.reason is None, as_of=as_of, reason=status.reason)


def _event(event: Event, mirror: Mirror, fields: FieldMask) -> pb.WatchMembersResponse:
    if isinstance(event.subject, ViewStatus):
        view, missing = _view(event.subject), _missing(event.missing)
        return pb.WatchMembersResponse(type=event.type, view=view, missing=missing)
    entry = mirror.with_latest_renewal(event.subject)
    return pb.WatchMembersResponse(type=event.type, member=_member(entry, fields))


def is_member_path(path: str) -> bool:
    descriptor: Any = pb.Member.DESCRIPTOR  # The stubs do not accept that of the C extension.
    return FieldMask(paths=[path]).IsValidForDescriptor(descriptor)


def member_message(member: Member, pod_status: PodStatus | None, mask: FieldMask) -> pb.Member:
    """An empty mask gives all fields. The name is always given."""
    values: dict[str, Any] = {field: getattr(member, field) for field in FIELDS}
    values["state"] = member.state.name
    values["stats"] = member.stats and asdict(member.stats)
    values["pod"] = member.pod and asdict(member.pod)
    if member.pod and pod_status:
        conditions = [each._asdict() for each in pod_status.conditions]
        values["pod"] |= pod_status._asdict() | {"conditions": conditions}
    whole = pb.Member(**values)
    if not mask.paths:
        return whole
    masked = pb.Member(name=member.name)
    for path in mask.paths:
        if _is_present(whole, path):  # Merging would set an absent number to 0.
            FieldMask(paths=[path]).MergeMessage(whole, masked, replace_repeated_field=True)
    return masked


def _is_present(message: Any, path: str) -> bool:
    for name in path.split("."):
        if message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name):
            return False
        message = getattr(message, name)
    return True
