"""`lease-identity run`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon, socket_option
from lease_identity.core.settings import DEFAULT_GC_CONCURRENCY, CollectorSettings, GcMode


@click.command(short_help="Hold a Lease, count the group and collect expired Leases.")
@options.cluster_options
@options.holder_options
@options.option(
    "--gc",
    type=click.Choice([mode.value for mode in GcMode]),
    default=GcMode.ON.value,
    help="Delete expired Leases; dry-run logs and counts each one instead.",
)
@options.option(
    "--gc-concurrency",
    type=click.IntRange(1, 256),
    default=DEFAULT_GC_CONCURRENCY,
    metavar="N",
    help="The most deletions in flight.",
)
@options.option(
    "--watch-group",
    metavar="NAME",
    help="Count and collect this group as well; --expected is then about this one.",
)
@options.expected_option
@socket_option
@daemon_options(listen="127.0.0.1:8080")
def run(**flags: Any) -> None:
    """The operator: hold a Lease, count the group, and collect expired Leases.

    Every instance collects, with no leader.
    """
    settings, probe = options.holder_from(flags)
    scope = options.scope_from(flags)
    gc = CollectorSettings(mode=GcMode(flags["gc"]), concurrency=flags["gc_concurrency"])

    from lease_identity.app.wiring import wire_operator

    run_daemon(flags, lambda cluster: wire_operator(cluster, settings, probe, scope, gc))
