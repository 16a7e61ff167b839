"""`/v1/members` and `/v1/targets`. While a view is not current they fail, and never say "none"."""

import asyncio
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from aiohttp import web

from lease_identity.gate.records import RecordReader, marked
from lease_identity.lease.requirements import Requirements
from lease_identity.ownership.taker import KeyTaker
from lease_identity.pods.attendance import Attendance
from lease_identity.pods.rules.status import PodStatus
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.limits import MEMBERS_SHARE
from lease_identity.runtime.manager import Server
from lease_identity.runtime.settings import Address
from lease_identity.serve.group_choice import current, matching_groups, one_group
from lease_identity.serve.http import ConnectionLimits, http_server
from lease_identity.serve.http_requests import HEADERS, parameters, refusing
from lease_identity.serve.keys import KeyCalls, Ownership
from lease_identity.serve.keys_http import key_routes
from lease_identity.status.documents import group_document, member_document, target_document
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.snapshot import NotCurrent, Snapshot
from lease_identity.view.rules.state import ObservedLease, State
from lease_identity.view.rules.view import View

# Node.js opens all connections of a burst before it sends a request on any of them.
# A large answer takes many seconds, and its reader may be slow.
_LIMITS = ConnectionLimits(MEMBERS_SHARE, grace=2, lifetime=120)
_SLICE = 25  # A few milliseconds of work, even if each member has a lot of data.


# Text, or members with their time and requirements. All at once, their JSON may take 100 MB.
_Part = str | tuple[list[ObservedLease], float, Requirements | None]


def serve_members_http(
    address: Address,
    reflector: Reflector,
    attendance: Attendance,
    records: RecordReader,
    taker: KeyTaker | None,
) -> Server:
    api = _MembersApi(reflector, attendance, records)
    routes = [web.get("/v1/members", api.members), web.get("/v1/targets", api.targets)]
    routes += key_routes(KeyCalls(reflector, taker), api.owner_document)
    return http_server("members_listen", address, routes, _LIMITS)


class _MembersApi:
    def __init__(self, reflector: Reflector, attendance: Attendance, records: RecordReader) -> None:
        self._records = records
        self._reflector = reflector
        self._attendance = attendance
        self._scope = reflector.scope
        # One slice at a time. Otherwise, many short slices together would block the event loop.
        self._encoding = asyncio.Lock()

    async def members(self, request: web.Request) -> web.StreamResponse:
        with refusing():
            namespace, group = _group_of(request)
            if self._scope.all_groups and not group:
                parts: list[_Part] = ['{"groups": [']
                for index, view in enumerate(matching_groups(self._reflector, namespace, None)):
                    parts += [
                        ", " if index else "",
                        *self._document_of(view, view.snapshot(monotonic())),
                    ]
                parts.append("]}")
            else:
                view = one_group(self._reflector, namespace, group)
                parts = self._document_of(view, current(self._reflector, view))
        return await self._stream(request, parts, member_document)

    async def targets(self, request: web.Request) -> web.StreamResponse:
        with refusing():
            views = matching_groups(self._reflector, *_group_of(request))
            groups = [current(self._reflector, view) for view in views]
        targets: list[ObservedLease] = []
        for group in groups:
            targets += [
                each
                for each in group.by_name()
                if each.lease.profile.address and each.state(group.as_of) is State.LIVE
            ]
        # A target has no state and no age, so the time does not matter.
        return await self._stream(request, ["[", (targets, 0, None), "]"], target_document)

    def owner_document(self, found: Ownership) -> dict[str, Any] | None:
        if found.owner is None:
            return None
        required = self._records.of(found.view.key, monotonic())
        return member_document(*self._member(found.owner, found.as_of, required))

    def _document_of(self, view: View, snapshot: Snapshot) -> list[_Part]:
        expected = self._attendance.expected(view.key, now := monotonic())
        document = partial(group_document, self._scope, view.key, expected)
        if isinstance(snapshot, NotCurrent):
            return [json.dumps(document([], None, None, snapshot.reason))]
        leases, roll = snapshot.by_name(), self._attendance.take(view.key, snapshot, now)
        states = (each.state(snapshot.as_of) for each in leases)
        required = self._records.of(view.key, now)
        text = json.dumps(document(states, roll.missing, required))
        return [text.removesuffix("]}"), (leases, snapshot.as_of, required), "]}"]

    async def _stream(
        self,
        request: web.Request,
        parts: Sequence[_Part],
        document_of: Callable[[Member, PodStatus | None], dict[str, Any]],
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=HEADERS)
        await response.prepare(request)
        if request.method == "HEAD":
            return response
        for part in parts:
            if isinstance(part, str):
                await response.write(part.encode())
                continue
            leases, as_of, required = part
            for start in range(0, len(leases), _SLICE):
                async with self._encoding:
                    text = ", ".join(
                        json.dumps(document_of(*self._member(each, as_of, required)))
                        for each in leases[start : start + _SLICE]
                    )
                    await asyncio.sleep(0)
                await response.write(f"{', ' if start else ''}{text}".encode())
        await response.write_eof(b"\n")
        return response

    def _member(
        self, observed: ObservedLease, as_of: float, required: Requirements | None
    ) -> tuple[Member, PodStatus | None]:
        status, image_tag = self._attendance.from_pod(observed.lease, monotonic())
        return marked(describe(observed, as_of, image_tag=image_tag), required), status


def _group_of(request: web.Request) -> tuple[str | None, str | None]:
    given = parameters(request, "namespace", "group")
    return given.get("namespace"), given.get("group")
