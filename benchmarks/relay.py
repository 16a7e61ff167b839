"""A TCP relay on loopback. It cuts one group off from its server, while the others carry on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from tests.support.ports import free_port

_HOST = "127.0.0.1"


class Relay:
    def __init__(self, target_url: str) -> None:
        self._target, self._port = urlsplit(target_url), free_port()
        self.url = f"{self._target.scheme}://{_HOST}:{self._port}"
        self._writers: set[asyncio.StreamWriter] = set()
        self._dead: set[asyncio.StreamWriter] = set()
        self._is_silent = False

    async def open(self) -> None:
        self._listener = await asyncio.start_server(self._serve, _HOST, self._port)

    def close(self) -> None:
        self._listener.close()
        for writer in self._writers:
            writer.transport.abort()

    @contextlib.asynccontextmanager
    async def refusing(self) -> AsyncIterator[None]:
        """Open connections break, and new ones are refused."""
        self.close()
        yield
        await self.open()

    @contextlib.asynccontextmanager
    async def silent(self) -> AsyncIterator[None]:
        """Open connections and new ones carry nothing. They stay like that after the block."""
        self._is_silent = True
        self._dead |= self._writers
        yield
        self._is_silent = False

    async def _serve(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        self._writers.add(to_client)
        if self._is_silent:
            return
        server, to_server = await asyncio.open_connection(_HOST, self._target.port)
        self._writers.add(to_server)
        await asyncio.gather(self._copy(client, to_server), self._copy(server, to_client))

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                if writer not in self._dead:
                    writer.write(data)
                    await writer.drain()
        if writer not in self._dead:
            writer.close()
