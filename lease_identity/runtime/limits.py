"""Limits on what one process uses: open files, and calls per second."""

import math
import sys

# The four listeners together get about two thirds.
HTTP_SHARE = 0.1
MEMBERS_SHARE = 0.04
GRPC_SHARE = 0.28  # Of 256 files, this is still more than the watches can take.
_COLLECTOR_SHARE = 1 / 16

_OWN_FILES = 64  # With a low limit, a third is not enough for the rest of the process.
_MOST_FILES = 1024  # A container may allow a billion, but each connection also takes memory.
_FEWEST_CONNECTIONS = 3


def most_connections(share: float) -> int:
    files = min(_allowed_files(), _MOST_FILES)
    files = min(files, int(1.5 * (files - _OWN_FILES)))
    return max(_FEWEST_CONNECTIONS, int(share * files))


def most_deletions() -> int:
    """Each deletion in flight has a connection of its own."""
    return max(1, int(_COLLECTOR_SHARE * _allowed_files()))


def _allowed_files() -> int:
    if sys.platform != "win32":
        import resource

        allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if allowed != resource.RLIM_INFINITY:
            return allowed
    return sys.maxsize


class RateLimit:
    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = burst
        self._tokens = 0.0
        self._counted_at = -math.inf

    def is_full(self, now: float) -> bool:
        return self._tokens + (now - self._counted_at) * self._per_second >= self._burst

    def allows(self, now: float) -> bool:
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_second)
        self._counted_at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
