"""Loopback ports that stay free until their server listens, and while it restarts."""

import random
import socket

from lease_identity.local.errors import ControlPlaneError

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, where any outgoing connection could take a stopped server's port.
_CANDIDATES = range(12000, 30000)
_ATTEMPTS = 200


class ReservedPort:
    """A free TCP port. We bind the same UDP port, so that no other process can reserve it."""

    def __init__(self) -> None:
        # Test suites seed the shared generator, and would all choose the same ports.
        for number in random.SystemRandom().sample(_CANDIDATES, _ATTEMPTS):
            twin = socket.socket(type=socket.SOCK_DGRAM)
            try:
                twin.bind((LOOPBACK, number))
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, number))
            except OSError as error:
                twin.close()
                refusal = error
            else:
                self.number = number
                self._twin = twin
                return
        raise ControlPlaneError(f"found no free port on {LOOPBACK}: {refusal}")

    def release(self) -> None:
        self._twin.close()
