"""The message for an address that we cannot listen on."""

import errno
import os

from lease_identity.core.listen import Address


def cannot_listen(address: Address, error: Exception) -> str:
    code = getattr(error, "errno", None) or 0
    if code == errno.EADDRINUSE:
        return f"{address} is already in use; choose another port, or 'off'"
    cause = os.strerror(code) if code > 0 else "the host is unknown"
    return f"cannot listen on {address} ({cause}); choose another address, or 'off'"
