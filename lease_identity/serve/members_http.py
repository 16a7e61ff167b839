"""The routes of `--members-listen`. While a view is not current they fail, and never say "none"."""

import asyncio
import contextlib
import ipaddress
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from aiohttp import web

from lease_identity.gate.records import RecordReader, marked
from lease_identity.lease.requirements import Requirements
from lease_identity.ownership.lender import Promise, TooManyClaims
from lease_identity.ownership.taker import KeyTaker
from lease_identity.pods.attendance import Attendance
from lease_identity.pods.rules.status import PodStatus
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.limits import MEMBERS_SHARE
from lease_identity.runtime.manager import Server
from lease_identity.runtime.settings import Address, SettingError
from lease_identity.runtime.text import quoted
from lease_identity.serve.group_choice import (
    Ambiguous,
    ChoiceError,
    NotKnown,
    current,
    matching_groups,
    one_group,
)
from lease_identity.serve.http import ConnectionLimits, http_server
from lease_identity.serve.keys import KeyCalls, Ownership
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
_HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store"}

_REFUSALS: dict[type[Exception], type[web.HTTPError]] = {
    Ambiguous: web.HTTPBadRequest,
    SettingError: web.HTTPBadRequest,
    NotKnown: web.HTTPServiceUnavailable,
    TooManyClaims: web.HTTPTooManyRequests,
}

# Text, or members with their time and requirements. All at once, their JSON may take 100 MB.
_Part = str | tuple[list[ObservedLease], float, Requirements | None]


def serve_members_http(
    address: Address,
    reflector: Reflector,
    attendance: Attendance,
    records: RecordReader,
    taker: KeyTaker | None,
) -> Server:
    api = MembersApi(reflector, attendance, records, KeyCalls(reflector, taker))
    claims = "/v1/claims", r"/v1/claims/{key:[\s\S]*}"
    routes = [
        web.get("/v1/members", api.members),
        web.get("/v1/targets", api.targets),
        web.get("/v1/owner", api.owner),
        *(web.put(path, api.claim) for path in claims),
        *(web.delete(path, api.release) for path in claims),
    ]
    return http_server("members_listen", address, routes, _LIMITS)


class MembersApi:
    def __init__(
        self, reflector: Reflector, attendance: Attendance, records: RecordReader, keys: KeyCalls
    ) -> None:
        self._keys = keys
        self._records = records
        self._reflector = reflector
        self._attendance = attendance
        self._scope = reflector.scope
        # One slice at a time. Otherwise, many short slices together would block the event loop.
        self._encoding = asyncio.Lock()

    async def members(self, request: web.Request) -> web.StreamResponse:
        with _refusing():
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
        with _refusing():
            views = matching_groups(self._reflector, *_group_of(request))
            groups = [current(self._reflector, view) for view in views]
        targets = [
            each
            for group in groups
            for each in group.by_name()
            if each.lease.profile.address and each.state(group.as_of) is State.LIVE
        ]
        # A target has no state and no age, so the time does not matter.
        return await self._stream(request, ["[", (targets, 0, None), "]"], target_document)

    async def owner(self, request: web.Request) -> web.Response:
        with _refusing():
            given = _parameters(request, "key", "namespace", "group")
            found = self._keys.owner(
                given.get("key", ""), given.get("namespace"), given.get("group")
            )
        return _answer({"owner": self._owner_document(found), "mine": found.is_mine})

    async def claim(self, request: web.Request) -> web.Response:
        with _refusing():
            given = await _claim_parameters(request, "for")
            result = self._keys.claim(given["key"], "for", given.get("for"))
        if isinstance(result, Promise):
            token, seconds, wanted = result
            return _answer({"token": token, "validForSeconds": seconds, "wanted": wanted})
        problem = "the key is another member's" if result.owner else "the key is being handed over"
        raise _refusal(web.HTTPConflict, problem, owner=self._owner_document(result))

    async def release(self, request: web.Request) -> web.Response:
        with _refusing():
            given = await _claim_parameters(request)
            self._keys.release(given["key"])
        return web.Response(status=204)

    def _owner_document(self, found: Ownership) -> dict[str, Any] | None:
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
        response = web.StreamResponse(headers=_HEADERS)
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
    given = _parameters(request, "namespace", "group")
    return given.get("namespace"), given.get("group")


async def _claim_parameters(request: web.Request, *known: str) -> dict[str, str]:
    """The key may also be a parameter, because clients remove `.` and `..` from a path."""
    if not _is_from_loopback(request):
        raise _refusal(web.HTTPForbidden, "claims are accepted only from and at a loopback address")
    if request.content_length or await request.content.read(1):  # Chunks have no length.
        raise _refusal(web.HTTPBadRequest, "the request has a body; put the parameters in the URL")
    given = _parameters(request, *known, "key")
    _, _, _, *rest = request.rel_url.raw_path.split("/")
    in_path = unquote("/".join(rest), errors="strict")
    if in_path and "key" in given:
        raise _refusal(web.HTTPBadRequest, "the key is in the path and in a parameter; remove one")
    return {"key": in_path} | given


def _is_from_loopback(request: web.Request) -> bool:
    """Both ends count. Istio's proxy passes requests on from 127.0.0.6, but to the pod's IP."""
    ends = (request.get_extra_info(name) for name in ("peername", "sockname"))
    return all(end and ipaddress.ip_address(end[0]).is_loopback for end in ends)


def _parameters(request: web.Request, *known: str) -> dict[str, str]:
    """`request.query` would replace bytes that are not UTF-8, so two keys could become one."""
    found: dict[str, str] = {}
    for name, value in parse_qsl(request.rel_url.raw_query_string, True, errors="strict"):
        if name not in known or name in found:
            problem = "is repeated" if name in known else f"is not known; use {' or '.join(known)}"
            raise _refusal(web.HTTPBadRequest, f"the parameter {quoted(name)} {problem}")
        found[name] = value
    return found


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise _refusal(web.HTTPBadRequest, "the URL has bytes that are not UTF-8") from None
    except (ChoiceError, SettingError, TooManyClaims) as error:
        raise _refusal(_REFUSALS.get(type(error), web.HTTPNotFound), str(error)) from None


def _refusal(kind: type[web.HTTPError], message: str, **details: Any) -> web.HTTPError:
    text = json.dumps({"error": message, **details}) + "\n"
    return kind(text=text, content_type=_HEADERS["Content-Type"])


def _answer(document: dict[str, Any]) -> web.Response:
    return web.Response(body=json.dumps(document).encode() + b"\n", headers=_HEADERS)
