"""`/v1/members` and `/v1/targets`. While a view is not current they fail, and never say "none"."""

import asyncio
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from aiohttp import web

from lease_identity.core.documents import group_document, member_document, target_document
from lease_identity.core.listen import Address
from lease_identity.core.member import Member, describe
from lease_identity.core.pod_store import PodStore
from lease_identity.core.pods import PodStatus
from lease_identity.core.settings import quoted
from lease_identity.core.state import ObservedLease, State
from lease_identity.kube.clock import monotonic
from lease_identity.manager.descriptors import MEMBERS_SHARE
from lease_identity.manager.manager import Server
from lease_identity.serve.http_server import http_server
from lease_identity.watch.reflector import Reflector

_PARAMETERS = ("namespace", "group")
_JSON = "application/json"
_CONNECTION_SECONDS = 120.0  # A large answer takes many seconds, and its reader may be slow.
_SLICE = 25  # A few milliseconds of work, even if each member has a lot of data.


class _Snapshot(NamedTuple):
    leases: list[ObservedLease]  # Sorted by name. An observed Lease is replaced, and never changed.
    as_of: float


def serve_members_http(
    address: Address, reflector: Reflector, pods: PodStore, expected: int | None
) -> Server:
    api = _MembersApi(reflector, pods, expected)
    routes = [web.get("/v1/members", api.members), web.get("/v1/targets", api.targets)]
    return http_server("members_listen", address, routes, MEMBERS_SHARE, _CONNECTION_SECONDS)


class _MembersApi:
    def __init__(self, reflector: Reflector, pods: PodStore, expected: int | None) -> None:
        self._reflector = reflector
        self._scope = reflector.scope
        self._pods = pods
        self._expected = expected
        # One slice at a time. Otherwise, many short slices together would block the event loop.
        self._encoding = asyncio.Lock()

    async def members(self, request: web.Request) -> web.StreamResponse:
        scope = self._scope
        group = self._asked_group(request) or scope.main_group
        snapshot = self._snapshot(group)
        states = (each.state(snapshot.as_of) for each in snapshot.leases)
        expected = self._expected if group == scope.main_group else None
        document = group_document(scope.namespace, scope.description_of(group), expected, states)
        return await self._stream(request, document | {"members": []}, [snapshot], member_document)

    async def targets(self, request: web.Request) -> web.StreamResponse:
        group = self._asked_group(request)
        snapshots = [self._snapshot(each) for each in ([group] if group else self._scope.groups)]
        for leases, as_of in snapshots:
            leases[:] = [
                each
                for each in leases
                if each.lease.profile.address and each.state(as_of) is State.LIVE
            ]
        return await self._stream(request, [], snapshots, target_document)

    def _asked_group(self, request: web.Request) -> str | None:
        query, scope = request.query, self._scope
        for name in query:
            if name not in _PARAMETERS or len(query.getall(name)) > 1:
                problem = "is repeated" if name in _PARAMETERS else "is not known"
                message = f"the parameter {quoted(name)} {problem}; use namespace and group, once"
                raise _refusal(web.HTTPBadRequest, message)
        for name, choices in zip(_PARAMETERS, ([scope.namespace], scope.groups), strict=True):
            if (asked := query.get(name)) and asked not in choices:
                advice = f"ask for {' or '.join(choices)}"
                raise _refusal(
                    web.HTTPNotFound, f"{name} {quoted(asked)} is not watched here; {advice}"
                )
        return query.get("group")

    def _snapshot(self, group: str) -> _Snapshot:
        if problem := self._reflector.why_not_current(group):
            raise _refusal(web.HTTPServiceUnavailable, problem)
        view = self._reflector.views[group]
        leases = view.store.leases
        return _Snapshot([leases[name] for name in sorted(leases)], view.as_of)

    async def _stream(
        self,
        request: web.Request,
        frame: object,
        snapshots: Sequence[_Snapshot],
        document_of: Callable[[Member, PodStatus | None], dict[str, Any]],
    ) -> web.StreamResponse:
        """Send `frame`, with the members in its last list. All at once, they may take 100 MB."""
        response = web.StreamResponse(headers={"Content-Type": _JSON, "Cache-Control": "no-store"})
        await response.prepare(request)
        if request.method == "HEAD":
            return response
        head, _, tail = json.dumps(frame).rpartition("[]")
        await response.write(f"{head}[".encode())
        comma = ""
        for leases, as_of in snapshots:
            for start in range(0, len(leases), _SLICE):
                async with self._encoding:
                    text = ", ".join(
                        json.dumps(document_of(describe(each, as_of), self._pod_status(each)))
                        for each in leases[start : start + _SLICE]
                    )
                    await asyncio.sleep(0)
                await response.write(f"{comma}{text}".encode())
                comma = ", "
        await response.write_eof(f"]{tail}\n".encode())
        return response

    def _pod_status(self, observed: ObservedLease) -> PodStatus | None:
        return self._pods.status(observed.lease.profile.pod, monotonic())


def _refusal(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    return kind(text=json.dumps({"error": message}) + "\n", content_type=_JSON)
