"""The members API on its Unix socket."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

from lease_identity.serve.grpc_server import MOST_WATCHES, grpc_server, warning_when_full
from lease_identity.serve.members import Members
from lease_identity.serve.mirrors import Mirrors
from lease_identity.serve.socket_file import socket_file
from lease_identity.serve.v1.members_pb2_grpc import add_MembersServicer_to_server

_MOST_CALLS = 2 * MOST_WATCHES  # An answer takes memory until its caller has read it.


@contextlib.asynccontextmanager
async def serve_members(path: str, mirrors: Mirrors) -> AsyncIterator[str]:
    """Listen, and yield the URL."""
    async with grpc_server("lease_identity.v1.Members", _MOST_CALLS) as server:
        add_MembersServicer_to_server(Members(mirrors), server)
        with socket_file(Path(path), lambda at: server.add_insecure_port(_url(at))):
            await server.start()
            url = f"unix:{path}"
            async with warning_when_full(url, lambda: asyncio.open_unix_connection(path)):
                yield url


def _url(path: Path) -> str:
    return f"unix:{quote(os.fsencode(path))}"
