"""Assertions about time."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def polls(seconds: float) -> Iterator[None]:
    """Yield twice a second, and one last time after `seconds` have passed."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(0.5)
    yield


def wait_for(read: Callable[[], T], expected: T, timeout: float = 90) -> None:
    __tracebackhide__ = True
    for _ in polls(timeout):
        if (seen := read()) == expected:
            return
    raise AssertionError(f"after {timeout} s: expected {expected!r}, last saw {seen!r}")
