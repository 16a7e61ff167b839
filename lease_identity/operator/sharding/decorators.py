"""kopf has no public way to list its handlers. So we read a handler's decorators in its source."""

import ast
import inspect
import textwrap
from functools import reduce

import kopf

from lease_identity.operator.sharding.call import Handler

INDEX = "each replica needs the whole index, also for the objects that it gains later"
WEBHOOK = "the API server may send its request to any replica"
NO_OBJECT = "it is not called for an object, so it has no owner"
_ABOVE = "put @sharded under kopf's decorators, or kopf runs the function on every replica"

_on = kopf.on
_WITH_OWNER = (
    *(_on.create, _on.update, _on.delete, _on.resume, _on.field),
    *(_on.event, kopf.timer, kopf.daemon),
)
_WITHOUT_OWNER = {
    INDEX: (kopf.index,),
    WEBHOOK: (_on.validate, _on.mutate),
    NO_OBJECT: (_on.startup, _on.cleanup, _on.login, _on.probe),
}


def why_not_shardable(function: Handler) -> str | None:
    """None also if the source does not tell."""
    names = _decorator_names(function)
    places = [place for place, name in enumerate(names) if name[-1] == "sharded"]
    for place, (first, *rest) in enumerate(names if places else ()):
        decorator = reduce(lambda v, n: getattr(v, n, None), rest, function.__globals__.get(first))
        for cause, decorators in _WITHOUT_OWNER.items():
            if decorator in decorators:
                return cause
        if decorator in _WITH_OWNER and place > places[-1]:
            return _ABOVE
    return None


def _decorator_names(function: Handler) -> list[list[str]]:
    """From the top. Each name is split at its dots."""
    try:  # A block, because a string in a method may keep `dedent` from working.
        tree = ast.parse("if True:\n" + textwrap.indent(inspect.getsource(function), " "))
    except (OSError, SyntaxError):
        return []
    definitions = (
        v for v in ast.walk(tree) if isinstance(v, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    decorators = next((each.decorator_list for each in definitions), [])
    return [ast.unparse(v.func if isinstance(v, ast.Call) else v).split(".") for v in decorators]
