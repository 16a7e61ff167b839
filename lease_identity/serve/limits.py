"""How many connections a listener may have, so that descriptors are left for reaching the API."""

import math
import sys

from lease_identity.kube.clock import monotonic
from lease_identity.manager.runnable import log

# Of the limit on open files. The three listeners together leave a third of it.
HTTP_SHARE = 0.1
GRPC_SHARE = 0.28  # Of 256 files, this is still more than the watches can take.

_OWN_FILES = 64  # With a low limit, a third is not enough for the rest of the process.
_FEWEST_CONNECTIONS = 3
_MOST_FILES = 1024  # A container may allow a billion, but each connection also takes memory.
_QUIET_SECONDS = 600.0


def most_connections(share: float) -> int:
    files = _MOST_FILES
    if sys.platform != "win32":
        import resource

        allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if allowed != resource.RLIM_INFINITY:
            files = min(files, allowed)
    files = min(files, int(1.5 * (files - _OWN_FILES)))
    return max(_FEWEST_CONNECTIONS, int(share * files))


class CrowdWarning:
    """One warning for a listener that is full, and another only after a long time with room."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._full_at = -math.inf

    def note(self, problem: str) -> None:
        last, self._full_at = self._full_at, monotonic()
        if self._full_at - last > _QUIET_SECONDS:
            log.warning(
                "%s %s; look for a client that does not close its connections",
                self._url,
                problem,
                extra={"event": "connection_limit"},
            )
