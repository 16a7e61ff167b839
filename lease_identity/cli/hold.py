"""`lease-identity hold`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, run_daemon


@click.command(short_help="Only hold a Lease. This is the sidecar.")
@options.cluster_options
@options.holder_options
@daemon_options(listen="off")
def hold(**flags: Any) -> None:
    """Only hold a Lease. Use this as a sidecar, or for the members of a large group.

    Use `run --watch-group` to count these members and collect their Leases.
    """
    from lease_identity.hold.heartbeat import Heartbeat, new_claim
    from lease_identity.hold.keywords import read_holder

    settings, probe = read_holder(options.holder_keywords(flags))
    claim = new_claim(settings)
    run_daemon(flags, lambda cluster: Heartbeat(cluster, claim, probe).runnables)
