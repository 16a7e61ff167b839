"""kopf has no public way to list its handlers. So we read a handler's decorators in its source."""

import ast
import inspect
import textwrap
from typing import NamedTuple

import kopf

from lease_identity.operator.sharding.call import Handler

INDEX = "each replica needs the whole index, also for the objects that it gains later"
WEBHOOK = "the API server may send its request to any replica"
NO_OBJECT = "it is not called for an object, so it has no owner"
_ABOVE = "put @sharded under kopf's decorators, or kopf runs the function on every replica"
_TIMEOUT = "kopf would count the wait for an owner against its timeout=; use retries= instead"

_on = kopf.on
_IN_BACKGROUND = (kopf.timer, kopf.daemon)
_WITH_OWNER = (
    _on.create,
    _on.update,
    _on.delete,
    _on.resume,
    _on.field,
    _on.event,
    *_IN_BACKGROUND,
)
_WITHOUT_OWNER = {
    INDEX: (kopf.index,),
    WEBHOOK: (_on.validate, _on.mutate),
    NO_OBJECT: (_on.startup, _on.cleanup, _on.login, _on.probe),
}


class _Line(NamedTuple):
    name: list[str]  # Split at its dots.
    keywords: list[str | None]


def why_not_shardable(function: Handler) -> str | None:
    """None also if the source does not tell."""
    lines = _decorator_lines(function)
    places = [place for place, line in enumerate(lines) if line.name[-1] == "sharded"]
    if not places:
        return None
    for place, line in enumerate(lines):
        decorator = _look_up(line.name, function)
        for cause, decorators in _WITHOUT_OWNER.items():
            if decorator in decorators:
                return cause
        if decorator in _WITH_OWNER and place > places[-1]:
            return _ABOVE
        if decorator in _IN_BACKGROUND and "timeout" in line.keywords:
            return _TIMEOUT
    return None


def _look_up(name: list[str], function: Handler) -> object:
    """What the name means in the function's module. None if it is not there."""
    found = function.__globals__.get(name[0])
    for attribute in name[1:]:
        found = getattr(found, attribute, None)
    return found


def _decorator_lines(function: Handler) -> list[_Line]:
    """From the top."""
    try:  # A block, because a string in a method may keep `dedent` from working.
        tree = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " "))
    except (OSError, SyntaxError):
        return []
    definitions = (
        v for v in ast.walk(tree) if isinstance(v, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    decorators = next((each.decorator_list for each in definitions), [])
    calls = (v if isinstance(v, ast.Call) else ast.Call(v, [], []) for v in decorators)
    return [_Line(ast.unparse(v.func).split("."), [k.arg for k in v.keywords]) for v in calls]
