"""The warning that a listener has no room for more connections."""

import math

from lease_identity.kube.clock import monotonic
from lease_identity.manager.runnable import log

_QUIET_SECONDS = 600.0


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
