"""Accepts short connections, up to a limit. The oldest gives way, so a new one always gets in.

Neither asyncio nor aiohttp has a limit. asyncio also accepts a whole burst before any protocol
hears of it, and logs a traceback for each accept that fails.
"""

import asyncio
import contextlib
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from lease_identity.serve.crowd_warning import CrowdWarning

_GRACE_SECONDS = 0.02  # Even in a burst, a connection has this long to send its request.
_RETRY_SECONDS = 0.1


class _Connection(NamedTuple):
    peer: socket.socket
    transport: asyncio.Transport
    accepted_at: float
    timer: asyncio.TimerHandle


class Acceptor:
    def __init__(
        self, protocol: Callable[[], asyncio.Protocol], most: int, lifetime: float, url: str
    ) -> None:
        self._lifetime = lifetime
        self._protocol = protocol
        self._most = most
        self._warning = CrowdWarning(url)
        self._loop = asyncio.get_running_loop()
        self._open: deque[_Connection] = deque()  # The oldest is first.

    @contextlib.asynccontextmanager
    async def accepting(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._keep_accepting(each)) for each in listeners]
        try:
            yield
        finally:
            # A timer runs after the I/O that is ready. asyncio logs an error if an accept is
            # cancelled just before that.
            for task in tasks:
                self._loop.call_later(0, task.cancel)
            await asyncio.wait(tasks)

    async def _keep_accepting(self, listener: socket.socket) -> None:
        while True:
            try:
                peer, _ = await self._loop.sock_accept(listener)
                await self._admit(peer)
            except ConnectionError:
                pass  # The client has already gone.
            except OSError as error:  # Most likely, the rest of the program took every descriptor.
                self._warning.note(f"cannot accept a connection ({error.strerror})")
                await asyncio.sleep(_RETRY_SECONDS)

    async def _admit(self, peer: socket.socket) -> None:
        try:
            await self._make_room()
            transport, _ = await self._loop.connect_accepted_socket(self._protocol, peer)
        except BaseException:
            peer.close()
            raise
        timer = self._loop.call_later(self._lifetime, _drop, peer, transport)
        self._open.append(_Connection(peer, transport, self._loop.time(), timer))

    async def _make_room(self) -> None:
        if self._is_full():
            await asyncio.sleep(self._open[0].accepted_at + _GRACE_SECONDS - self._loop.time())
        while self._is_full():
            self._warning.note(
                f"is at its limit of {self._most} connections, and closes the oldest"
            )
            oldest = self._open.popleft()
            oldest.timer.cancel()
            _drop(oldest.peer, oldest.transport)

    def _is_full(self) -> bool:
        for closed in [each for each in self._open if _is_closed(each.peer)]:
            closed.timer.cancel()
            self._open.remove(closed)
        return len(self._open) >= self._most


def _is_closed(peer: socket.socket) -> bool:
    """A transport that is only closing keeps its descriptor for as long as nobody reads."""
    return peer.fileno() < 0


def _drop(peer: socket.socket, transport: asyncio.Transport) -> None:
    if not _is_closed(peer):
        transport.abort()
