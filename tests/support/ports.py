"""Ports for the servers that tests start."""

from collections import deque

from lease_identity.local.workspace import ReservedPort

_RESERVATIONS_KEPT = 100  # more than any one test uses, and well under the limit on open files
_reservations: deque[ReservedPort] = deque()


def free_port() -> int:
    """A loopback port that neither another worker nor an outgoing connection will take."""
    if len(_reservations) == _RESERVATIONS_KEPT:
        _reservations.popleft().release()
    _reservations.append(ReservedPort())
    return _reservations[-1].number
