"""`lease-identity observe`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon, socket_option


@click.command(short_help="Count a group, and never write.")
@options.cluster_options
@options.reader_options
@options.expected_option
@socket_option
@daemon_options(listen="127.0.0.1:8080")
def observe(**flags: Any) -> None:
    """Count a group and export the counts, with the rights to list and watch alone."""
    scope = options.scope_from(flags)

    from lease_identity.app.wiring import wire_reader

    run_daemon(flags, lambda cluster: wire_reader(cluster, scope, narrate=True))
