"""`lease-identity observe`."""

from typing import Any

from lease_identity.cli import options
from lease_identity.cli.options import (
    ExporterSettings,
    ignored_namespace,
    reader_keywords,
    start_daemon,
)
from lease_identity.library.settings import ObserverSettings


class ObserveSettings(ObserverSettings, ExporterSettings):
    pass


@options.command(
    ObserveSettings,
    without=["watch_group"],
    short_help="Count groups without writing anything.",
    epilog=options.examples(
        "observe -A --listen :8080",
        "observe -n shop --group checkout --expected 2-20",
        "observe --apiservers --expected 3",
    ),
)
def observe(**flags: Any) -> int:
    """Count a group, or all groups, and export the counts.

    This needs only permission to list and watch Leases, for --expected auto the workloads, and
    for --pods the pods.
    """
    from lease_identity.library.assembly import observer_manager
    from lease_identity.runtime.logs import log
    from lease_identity.runtime.manager_thread import ManagerThread
    from lease_identity.runtime.process import run_process

    cluster = start_daemon(settings := ObserveSettings.where_set(**reader_keywords(flags)))
    if warning := ignored_namespace(flags):
        log.warning("%s", warning, extra={"event": "ignored_flag"})
    return run_process(ManagerThread(observer_manager(cluster, settings)))
