"""The servers of an instance. Each is imported only if it is enabled, to keep `hold` small."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lease_identity.kube.cluster import Cluster
from lease_identity.runtime.manager import Manager, Runnable, Server
from lease_identity.runtime.metrics import MetricSources
from lease_identity.runtime.settings import importing_grpc
from lease_identity.serve.settings import ServerSettings

if TYPE_CHECKING:
    from lease_identity.gate.records import RecordReader
    from lease_identity.ownership.taker import KeyTaker
    from lease_identity.pods.attendance import Attendance
    from lease_identity.view.reflector import Reflector


class MemberSources(NamedTuple):
    reflector: "Reflector"
    attendance: "Attendance"
    records: "RecordReader"
    taker: "KeyTaker | None" = None


def serving(
    cluster: Cluster,
    settings: ServerSettings,
    runnables: Sequence[Runnable],
    metrics: MetricSources,
    members: MemberSources | None,
) -> Manager:
    """A manager for these loops, and for the servers that report on them."""
    servers: list[Server] = []
    if members and settings.socket is not None:
        with importing_grpc("socket"):
            from lease_identity.serve.members_grpc import serve_members
        from lease_identity.serve.mirror import Mirrors

        runnables = [*runnables, mirrors := Mirrors(members.reflector, members.attendance)]
        servers.append(serve_members(settings.socket, mirrors, members.taker))
    if members and settings.members_listen is not None:
        from lease_identity.serve.members_http import serve_members_http

        servers.append(serve_members_http(settings.members_listen, *members))
    if settings.grpc_listen is not None:
        with importing_grpc("grpc_listen"):
            from lease_identity.serve.grpc_health import serve_grpc_health
        servers.append(serve_grpc_health(settings.grpc_listen, runnables))
    if settings.listen is not None:
        from lease_identity.report.metrics import Metrics
        from lease_identity.serve.http import serve_http

        servers.append(serve_http(settings.listen, runnables, Metrics(cluster.clock, metrics).text))
    return Manager(runnables, servers[::-1], cluster.server)  # The log names HTTP first.
