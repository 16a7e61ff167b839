"""Shared by the commands that run until they get a signal: servers, logging and startup."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

from lease_identity.cli.keywords import Flags
from lease_identity.cli.options import option, together

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster
    from lease_identity.runtime.manager import Manager
    from lease_identity.serve.servers import Servers

Assemble = Callable[["Cluster", "Servers"], "Manager"]


def daemon_options(listen: str) -> Callable[[Any], Any]:
    return together(
        option(
            "--listen",
            default=listen,
            metavar="HOST:PORT|off",
            help="The address for /metrics, /livez and /readyz. :8080 listens on every interface.",
        ),
        option("--grpc-listen", metavar="HOST:PORT", help="The address for grpc.health.v1."),
        option(
            "--members-listen",
            metavar="HOST:PORT",
            help="The address for /v1/members and /v1/targets. There is no authentication.",
        ),
        option(
            "--socket",
            type=click.Path(readable=False),
            help="Serve the list of members to local programs, over gRPC on this Unix socket.",
        ),
        option(
            "--log-format",
            type=click.Choice(["text", "json"]),
            default="text",
            help="The format of the log, which goes to stderr.",
        ),
        option(
            "--log-level",
            type=click.Choice(["debug", "info", "warning", "error"]),
            default="info",
            help="Log messages of this level and above.",
        ),
    )


def prepare_grpc(flags: Flags) -> None:
    # The C core of grpc reads these when it loads. Without them, it writes directly to stderr, and
    # tries to pause its threads each time a kubeconfig's exec plugin is started.
    if flags["grpc_listen"] or flags["socket"]:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


def start_logs(flags: Flags, cluster: "Cluster") -> None:
    """Set up the log, and move the warnings that waited for it there."""
    from lease_identity.runtime.logs import log, set_up_logs

    set_up_logs(flags["log_format"], flags["log_level"], cluster.login.redact)
    warnings = click.get_current_context().ensure_object(list)
    while warnings:
        log.warning("%s", warnings.pop(0), extra={"event": "unknown_variable"})


def run_daemon(flags: Flags, assemble: Assemble) -> NoReturn:
    # Imported here, as in each command, so that --help and completion are fast.
    from lease_identity.kube.cluster import load_cluster
    from lease_identity.runtime.manager_thread import ManagerThread
    from lease_identity.runtime.process import run_process
    from lease_identity.serve.servers import Servers

    prepare_grpc(flags)
    servers = Servers(flags)
    cluster = load_cluster(flags["kubeconfig"], flags["context"])
    start_logs(flags, cluster)
    sys.exit(run_process(ManagerThread(assemble(cluster, servers))))
