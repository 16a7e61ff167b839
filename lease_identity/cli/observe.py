"""`lease-identity observe`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon
from lease_identity.cli.keywords import ignored_namespace, reader_keywords
from lease_identity.pods.settings import make_expectation
from lease_identity.view.settings import read_scope


@click.command(
    short_help="Count groups without writing anything.",
    epilog=options.examples(
        "observe -A --listen :8080",
        "observe -n shop --group checkout --expected 2-20",
        "observe --apiservers --expected 3",
    ),
)
@options.cluster_options
@options.reader_options
@options.all_groups_options
@options.expected_option()
@daemon_options(listen="127.0.0.1:8080")
def observe(**flags: Any) -> None:
    """Count a group, or all groups, and export the counts.

    This needs only permission to list and watch Leases, and for --expected auto the workloads.
    """
    from lease_identity.kube.cluster import Cluster
    from lease_identity.pods.expected import expected_counts
    from lease_identity.report.membership_log import MembershipLog
    from lease_identity.runtime.logs import log
    from lease_identity.runtime.manager import Manager
    from lease_identity.serve.servers import Servers
    from lease_identity.view.reflector import Reflector
    from lease_identity.view.rules.groups import GroupViews

    scope = read_scope(reader_keywords(flags))
    expectation = make_expectation(flags["expected"], scope)

    def assemble(cluster: Cluster, servers: Servers) -> Manager:
        if warning := ignored_namespace(flags):
            log.warning("%s", warning, extra={"event": "ignored_flag"})
        reflector = Reflector(cluster, GroupViews(scope))
        expected = expected_counts(cluster, reflector.views, expectation)
        runnables = [reflector, *expected.runnables, MembershipLog(reflector)]
        return servers.manager_for(cluster, runnables, expected)

    run_daemon(flags, assemble)
