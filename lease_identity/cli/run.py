"""`lease-identity run`."""

from functools import partial
from typing import Any

from lease_identity.cli import options
from lease_identity.cli.options import ExporterSettings, prepare_grpc, start_logs
from lease_identity.library.settings import OperatorSettings


class RunSettings(OperatorSettings, ExporterSettings):
    pass


@options.command(
    RunSettings,
    without=["selector", "apiservers"],
    short_help="Hold a Lease, count groups and collect expired Leases.",
    epilog=options.examples(
        "run -A --pods --events     # every group in the cluster",
        "run -n shop --all-groups",
        "run -n shop --group collectors --watch-group web --watch-group api --expected auto",
    ),
)
def run(**flags: Any) -> int:
    """The operator: hold a Lease, count groups, and collect expired Leases.

    There is no leader: every instance collects. With -A, its own Lease stays in --namespace.
    """
    from lease_identity.runtime.installs import need

    need("run", "kopf")
    from lease_identity.operator.handlers import run_operator
    from lease_identity.operator.membership import Membership
    from lease_identity.runtime.process import run_process

    prepare_grpc(settings := RunSettings.where_set(**flags))
    membership = Membership(settings)
    start_logs(settings, membership.instance.cluster)
    return run_process(membership.thread, partial(run_operator, membership))
