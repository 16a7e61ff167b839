"""`/v1/owner` and `/v1/claims`."""

import ipaddress
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from lease_identity.ownership.lender import Promise
from lease_identity.serve.http_requests import answer, parameters, refusal, refusing
from lease_identity.serve.keys import KeyCalls, Ownership

_CLAIMS = "/v1/claims"


def key_routes(
    calls: KeyCalls, owner_document: Callable[[Ownership], dict[str, Any] | None]
) -> list[web.RouteDef]:
    async def owner(request: web.Request) -> web.Response:
        with refusing():
            given = parameters(request, "key", "namespace", "group")
            found = calls.owner(given.get("key", ""), given.get("namespace"), given.get("group"))
        return answer({"owner": owner_document(found), "mine": found.is_mine})

    async def claim(request: web.Request) -> web.Response:
        with refusing():
            given = _claim_parameters(request, "for")
            result = calls.claim(given["key"], "for", given.get("for"))
        if isinstance(result, Promise):
            token, seconds, wanted = result
            return answer({"token": token, "validForSeconds": seconds, "wanted": wanted})
        problem = "the key is another member's" if result.owner else "the key is being handed over"
        raise refusal(web.HTTPConflict, problem, owner=owner_document(result))

    async def release(request: web.Request) -> web.Response:
        with refusing():
            calls.release(_claim_parameters(request)["key"])
        return web.Response(status=204)

    paths = _CLAIMS, _CLAIMS + r"/{key:[\s\S]*}"
    return [
        web.get("/v1/owner", owner),
        *(web.put(path, claim) for path in paths),
        *(web.delete(path, release) for path in paths),
    ]


def _claim_parameters(request: web.Request, *known: str) -> dict[str, str]:
    """The key may also be a parameter, because clients remove `.` and `..` from a path."""
    if not _is_from_loopback(request):
        raise refusal(web.HTTPForbidden, "claims are accepted only from and at a loopback address")
    if request.content_length:
        raise refusal(web.HTTPBadRequest, "the request has a body; put the parameters in the URL")
    given = parameters(request, *known, "key")
    _, _, _, *rest = request.rel_url.raw_path.split("/")
    in_path = unquote("/".join(rest), errors="strict")
    if in_path and "key" in given:
        raise refusal(web.HTTPBadRequest, "the key is in the path and in a parameter; remove one")
    return {"key": in_path} | given


def _is_from_loopback(request: web.Request) -> bool:
    """Both ends count. Istio's proxy passes requests on from 127.0.0.6, but to the pod's IP."""
    ends = (request.get_extra_info(name) for name in ("peername", "sockname"))
    return all(end and ipaddress.ip_address(end[0]).is_loopback for end in ends)
