"""What the routes of `--members-listen` share: their parameters, and their errors."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from lease_identity.ownership.lender import TooManyClaims
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import quoted
from lease_identity.serve.group_choice import Ambiguous, ChoiceError, NotKnown

HEADERS = {"Content-Type": "application/json", "Cache-Control": "no-store"}

_REFUSALS: dict[type[Exception], type[web.HTTPError]] = {
    Ambiguous: web.HTTPBadRequest,
    SettingError: web.HTTPBadRequest,
    NotKnown: web.HTTPServiceUnavailable,
    TooManyClaims: web.HTTPTooManyRequests,
}


def parameters(request: web.Request, *known: str) -> dict[str, str]:
    """`request.query` would replace bytes that are not UTF-8, so two keys could become one."""
    found: dict[str, str] = {}
    for name, value in parse_qsl(request.rel_url.raw_query_string, True, errors="strict"):
        if name not in known or name in found:
            problem = "is repeated" if name in known else f"is not known; use {' or '.join(known)}"
            raise refusal(web.HTTPBadRequest, f"the parameter {quoted(name)} {problem}")
        found[name] = value
    return found


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise refusal(web.HTTPBadRequest, "the URL has bytes that are not UTF-8") from None
    except (ChoiceError, SettingError, TooManyClaims) as error:
        raise refusal(_REFUSALS.get(type(error), web.HTTPNotFound), str(error)) from None


def refusal(kind: type[web.HTTPError], message: str, **details: Any) -> web.HTTPError:
    text = json.dumps({"error": message, **details}) + "\n"
    return kind(text=text, content_type=HEADERS["Content-Type"])


def answer(document: dict[str, Any]) -> web.Response:
    return web.Response(body=json.dumps(document).encode() + b"\n", headers=HEADERS)
