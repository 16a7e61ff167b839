"""`lease-identity hold`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon


@click.command(short_help="Hold a Lease and nothing else: the sidecar.")
@options.cluster_options
@options.holder_options
@daemon_options(listen="off")
def hold(**flags: Any) -> None:
    """Hold a Lease and nothing else: the sidecar, and the member of a large group.

    `run --watch-group` counts and collects such members.
    """
    settings, probe = options.holder_from(flags)

    from lease_identity.app.wiring import wire_holder

    run_daemon(flags, lambda cluster: wire_holder(cluster, settings, probe))
