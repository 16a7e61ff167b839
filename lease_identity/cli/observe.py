"""`lease-identity observe`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon
from lease_identity.core.scope import read_scope


@click.command(short_help="Count a group without writing anything.")
@options.cluster_options
@options.reader_options
@options.expected_option
@daemon_options(listen="127.0.0.1:8080")
def observe(**flags: Any) -> None:
    """Count a group and export the counts. This needs only permission to list and watch Leases."""
    from lease_identity.core.group_views import GroupViews
    from lease_identity.kube.cluster import Cluster
    from lease_identity.manager.runnable import Runnable
    from lease_identity.watch.membership_log import MembershipLog
    from lease_identity.watch.reflector import Reflector

    scope = read_scope(flags)

    def assemble(cluster: Cluster, _needs_view: bool) -> list[Runnable]:
        reflector = Reflector(cluster, GroupViews(scope))
        return [reflector, MembershipLog(reflector, scope.main_group)]

    run_daemon(flags, assemble)
