"""`lease-identity hold`."""

from typing import Any

from lease_identity.cli import options
from lease_identity.cli.options import DaemonSettings, start_daemon
from lease_identity.library.settings import SidecarSettings


class HoldSettings(SidecarSettings, DaemonSettings):
    pass


@options.command(
    HoldSettings,
    short_help="Only hold a Lease. This is the sidecar.",
    epilog=options.examples(
        "hold -n shop --group checkout --data version=2",
        "hold -n shop --group checkout --probe http://127.0.0.1:8000/healthz",
        "hold -n shop --group poller --take-keys --members-listen 127.0.0.1:8082",
    ),
)
def hold(**flags: Any) -> int:
    """Only hold a Lease. Use this as a sidecar, or for the members of a large group.

    Use `run -A` or `run --watch-group` to count these members and collect their Leases.

    With --members-listen or --socket, it also needs permission to list and watch Leases. With
    --take-keys, the server beside it can own keys.
    """
    from lease_identity.library.instance import sidecar_manager
    from lease_identity.runtime.manager_thread import ManagerThread
    from lease_identity.runtime.process import run_process

    cluster = start_daemon(settings := HoldSettings.where_set(**flags))
    return run_process(ManagerThread(sidecar_manager(cluster, settings)))
