"""`lease-identity hold`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon
from lease_identity.cli.keywords import holder_keywords


@click.command(
    short_help="Only hold a Lease. This is the sidecar.",
    epilog=options.examples(
        "hold -n shop --group checkout --data version=2",
        "hold -n shop --group checkout --probe http://127.0.0.1:8000/healthz",
    ),
)
@options.cluster_options
@options.holder_options
@daemon_options(listen="off")
def hold(**flags: Any) -> None:
    """Only hold a Lease. Use this as a sidecar, or for the members of a large group.

    Use `run -A` or `run --watch-group` to count these members and collect their Leases.

    With --members-listen or --socket, it also needs permission to list and watch Leases.
    """
    from lease_identity.hold.heartbeat import Heartbeat, new_claim
    from lease_identity.hold.settings import read_holder
    from lease_identity.kube.cluster import Cluster
    from lease_identity.runtime.manager import Manager
    from lease_identity.serve.servers import Servers

    settings, probe = read_holder(holder_keywords(flags))

    def assemble(cluster: Cluster, servers: Servers) -> Manager:
        heartbeat = Heartbeat(cluster, new_claim(settings), probe)
        if not servers.serve_members:
            return servers.manager_for(cluster, heartbeat.runnables)
        from lease_identity.view.reflector import HolderReflector
        from lease_identity.view.settings import read_scope

        reflector = HolderReflector(cluster, heartbeat, read_scope(flags))
        return servers.manager_for(cluster, [*heartbeat.runnables, reflector])

    run_daemon(flags, assemble)
