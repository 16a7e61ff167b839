"""The servers of an instance. Each is imported only if it is enabled, to keep `hold` small."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lease_identity.kube.cluster import Cluster, to_path
from lease_identity.runtime.manager import Manager, Runnable, Server, find_runnable
from lease_identity.runtime.settings import SettingError, importing_grpc, parse_address

if TYPE_CHECKING:
    from lease_identity.pods.expected import ExpectedCounts
    from lease_identity.pods.rules.status import PodStore
    from lease_identity.view.reflector import Reflector


class Servers:
    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self._listen = parse_address("listen", keywords["listen"])
        self._grpc_listen = parse_address("grpc_listen", keywords["grpc_listen"])
        self._members_listen = parse_address("members_listen", keywords["members_listen"])
        self._socket = to_path("socket", keywords["socket"])
        if self._socket is not None and sys.platform == "win32":
            raise SettingError(
                "socket", "this needs Linux or macOS; on Windows, use --members-listen"
            )

    @property
    def serve_members(self) -> bool:
        """If so, the loops must include a Reflector."""
        return self._socket is not None or self._members_listen is not None

    def manager_for(
        self,
        cluster: Cluster,
        runnables: Sequence[Runnable],
        expected: "ExpectedCounts | None" = None,
    ) -> Manager:
        """A manager for these loops, and for the servers that report on them.

        Without `expected`, no counts are exported. If `hold` exported them, they would hide from
        the alerts that the instances which have an expected count are down.
        """
        servers: list[Server] = []
        if self._socket is not None:
            with importing_grpc("socket"):
                from lease_identity.serve.members_grpc import serve_members
            from lease_identity.serve.mirror import Mirrors

            mirrors = Mirrors(*_sources_of_members(runnables))
            runnables = [*runnables, mirrors]
            servers.append(serve_members(self._socket, mirrors))
        if self._members_listen is not None:
            from lease_identity.serve.members_http import serve_members_http

            sources = _sources_of_members(runnables)
            servers.append(serve_members_http(self._members_listen, *sources, expected))
        if self._grpc_listen is not None:
            with importing_grpc("grpc_listen"):
                from lease_identity.serve.grpc_health import serve_grpc_health
            servers.append(serve_grpc_health(self._grpc_listen, runnables))
        if self._listen is not None:
            from lease_identity.report.metrics import Metrics
            from lease_identity.serve.http import serve_http

            metrics = Metrics(runnables, expected)
            servers.append(serve_http(self._listen, runnables, metrics))
        return Manager(runnables, servers[::-1], cluster.server)  # The log names HTTP first.


def _sources_of_members(runnables: Sequence[Runnable]) -> tuple["Reflector", "PodStore"]:
    from lease_identity.pods.notes import PodReports
    from lease_identity.pods.rules.status import PodStore
    from lease_identity.view.reflector import Reflector

    reflector, pods = find_runnable(runnables, Reflector), find_runnable(runnables, PodReports)
    assert reflector is not None
    return reflector, pods.store if pods else PodStore(reflector.interval)
