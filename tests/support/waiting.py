"""Waiting on conditions."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

DEFAULT_TIMEOUT = 30.0
_POLL_SECONDS = 0.05


def wait_until(
    condition: Callable[[], T],
    timeout: float = DEFAULT_TIMEOUT,
    *,
    satisfies: Callable[[T], object] = bool,
    what: str | None = None,
) -> T:
    """Poll until the value of `condition` is true, or `satisfies` a test, and return it."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not satisfies(value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout:g}s for {what or _describe(condition)}; last value: {value!r}"
            )
        time.sleep(_POLL_SECONDS)
    return value


def wait_for_value(read: Callable[[], T], expected: T, timeout: float = DEFAULT_TIMEOUT) -> None:
    """Poll until `read()` equals `expected`. A failure shows the value, not a bare False."""
    __tracebackhide__ = True
    wait_until(read, timeout, satisfies=lambda value: value == expected, what=repr(expected))


def _describe(condition: Callable[[], object]) -> str:
    try:
        return "`" + " ".join(inspect.getsource(condition).split()) + "`"
    except (OSError, TypeError):
        return repr(condition)
