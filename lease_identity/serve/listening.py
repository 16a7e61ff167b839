"""Listening on an address, and the message if we cannot."""

import asyncio
import contextlib
import errno
import socket

from lease_identity.core.listen import Address
from lease_identity.kube.failures import system_message

_BACKLOG = 512  # A connection that waits here takes no descriptor.


async def listen_on(address: Address, stack: contextlib.AsyncExitStack) -> list[socket.socket]:
    """A listening socket for each address of the host. `stack` closes them."""
    server = await asyncio.get_running_loop().create_server(
        asyncio.Protocol, address.host or None, address.port, start_serving=False
    )
    with contextlib.closing(server):
        listeners = [stack.enter_context(each.dup()) for each in server.sockets]
    for each in listeners:
        each.setblocking(False)
        each.listen(_BACKLOG)
    return listeners


def cannot_listen(address: Address, error: Exception) -> str:
    code = getattr(error, "errno", None) or 0
    if code == errno.EADDRINUSE:
        return f"{address} is already in use; choose another port, or 'off'"
    cause = "the host is unknown"
    # On macOS and Windows, the number of a failed look-up is positive too.
    if isinstance(error, OSError) and code and not isinstance(error, socket.gaierror):
        cause = system_message(error)
    return f"cannot listen on {address} ({cause}); choose another address, or 'off'"
