"""The servers of an instance. Each is imported only if it is enabled, to keep `hold` small."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lease_identity.core.errors import SettingError
from lease_identity.core.listen import Address, parse_address
from lease_identity.core.settings import check_whole_number
from lease_identity.kube.cluster import Cluster
from lease_identity.manager.manager import Manager, Server
from lease_identity.manager.runnable import Runnable


@dataclass(frozen=True, kw_only=True)
class Serving:
    listen: Address | None = None
    grpc_listen: Address | None = None
    socket: str | None = None
    expected: int | None = None


def read_serving(keywords: Mapping[str, Any]) -> Serving:
    socket, expected = keywords.get("socket"), keywords.get("expected")
    if expected is not None:
        check_whole_number("expected", expected, 0)
    return Serving(
        listen=parse_address("listen", keywords["listen"]),
        grpc_listen=parse_address("grpc_listen", keywords["grpc_listen"]),
        socket=None if socket is None else os.fspath(socket),
        expected=expected,
    )


def serving_manager(cluster: Cluster, runnables: Sequence[Runnable], serving: Serving) -> Manager:
    """A manager for these loops, and for the servers that report on them."""
    servers: list[Server] = []
    members: list[Server] = []
    if serving.socket is not None:
        with _importing_grpc("socket"):
            from lease_identity.serve.members_socket import mirrors_of, serve_members

        mirrors = mirrors_of(runnables)
        runnables = [*runnables, *mirrors.values()]
        members.append(serve_members(serving.socket, mirrors))
    if serving.listen is not None:
        from lease_identity.serve.http import serve_http

        servers.append(serve_http(serving.listen, runnables, serving.expected))
    if serving.grpc_listen is not None:
        with _importing_grpc("grpc_listen"):
            from lease_identity.serve.grpc_health import serve_grpc_health

        servers.append(serve_grpc_health(serving.grpc_listen, runnables))
    return Manager(runnables, servers + members, cluster.server)


@contextlib.contextmanager
def _importing_grpc(setting: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError:
        raise SettingError(
            setting,
            "this needs the 'grpc' extra; run pip install '.[grpc]' in a clone of the repository",
        ) from None
