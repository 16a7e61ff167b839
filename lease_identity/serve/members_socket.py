"""The members API on its Unix socket."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

from lease_identity.loops.parts import Parts
from lease_identity.serve.grpc_server import MOST_WATCHES, grpc_server
from lease_identity.serve.members import Members
from lease_identity.serve.mirror import Mirror
from lease_identity.serve.socket_file import socket_file
from lease_identity.serve.v1.members_pb2_grpc import add_MembersServicer_to_server

_MOST_CALLS = 2 * MOST_WATCHES  # An answer takes memory until its caller has read it.


@contextlib.asynccontextmanager
async def serve_members(path: str, parts: Parts) -> AsyncIterator[str]:
    """Listen, add our loops to `parts`, and give the URL."""
    viewer = parts.viewer
    assert viewer is not None
    mirrors = {group: Mirror(viewer, group, parts.clock) for group in viewer.scope.groups}
    parts.loops += mirrors.values()
    async with grpc_server("lease_identity.v1.Members", _MOST_CALLS) as server:
        add_MembersServicer_to_server(Members(mirrors, viewer.scope.main_group), server)
        with socket_file(Path(path), lambda at: server.add_insecure_port(_url(at))):
            await server.start()
            yield f"unix:{path}"


def _url(path: Path) -> str:
    return f"unix:{quote(os.fsencode(path))}"
