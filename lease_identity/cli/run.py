"""`lease-identity run`."""

from functools import partial
from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.daemon import daemon_options, prepare_grpc, start_logs
from lease_identity.cli.keywords import holder_keywords
from lease_identity.collect.settings import DEFAULT_GC_CONCURRENCY, MOST_GC_CONCURRENCY, GcMode


@click.command(
    short_help="Hold a Lease, count groups and collect expired Leases.",
    epilog=options.examples(
        "run -A --pods --events     # every group in the cluster",
        "run -n shop --all-groups",
        "run -n shop --group collectors --watch-group web --watch-group api --expected auto",
    ),
)
@options.cluster_options
@options.holder_options
@options.option(
    "--gc",
    type=click.Choice([mode.value for mode in GcMode]),
    default=GcMode.ON.value,
    help="Whether to delete expired Leases. dry-run only logs and counts them.",
)
@options.option(
    "--gc-concurrency",
    type=click.IntRange(1, MOST_GC_CONCURRENCY),
    default=DEFAULT_GC_CONCURRENCY,
    metavar="N",
    help="The maximum number of deletions at the same time.",
)
@options.option(
    "--watch-group",
    multiple=True,
    metavar="NAME",
    help="Also count and collect this group. You can repeat this flag. "
    "A number in --expected then applies to each of these groups, and not to our own.",
)
@options.all_groups_options
@options.option(
    "--pods",
    is_flag=True,
    help="Watch the pods that have the label lease-identity/group. If a member's container "
    "terminates, write the reason on its Lease at once. Needs list and watch on pods.",
)
@options.option(
    "--events",
    is_flag=True,
    help="Post a Kubernetes Event when a member goes down, comes back or is collected.",
)
@options.expected_option()
@daemon_options(listen="127.0.0.1:8080")
def run(**flags: Any) -> int:
    """The operator: hold a Lease, count groups, and collect expired Leases.

    There is no leader: every instance collects. With -A, its own Lease stays in --namespace.
    """
    from lease_identity.operator.handlers import run_operator
    from lease_identity.operator.membership import Membership
    from lease_identity.runtime.process import run_process

    prepare_grpc(flags)
    membership = Membership(holder_keywords(flags))
    start_logs(flags, membership.cluster)
    return run_process(membership.thread, partial(run_operator, membership))
