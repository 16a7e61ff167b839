"""What the commands that run until a signal share: their servers, their logs and their start."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click

from lease_identity.cli.options import Flags, option, together

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster
    from lease_identity.manager.runnable import Runnable

socket_option = option(
    "--socket",
    type=click.Path(readable=False),
    help="Serve the members to local programs, over gRPC on this Unix socket.",
)


def daemon_options(listen: str) -> Callable[[Any], Any]:
    return together(
        option(
            "--listen",
            default=listen,
            metavar="HOST:PORT|off",
            help="Serve /metrics, /livez and /readyz here; :8080 is every interface.",
        ),
        option("--grpc-listen", metavar="HOST:PORT", help="Serve grpc.health.v1 here."),
        option(
            "--log-format",
            type=click.Choice(["text", "json"], case_sensitive=False),
            default="text",
            help="The form of the log on stderr.",
        ),
        option(
            "--log-level",
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default="info",
            help="The least that is logged.",
        ),
    )


def prepare_grpc(flags: Flags) -> None:
    # The C core of grpc reads these as it loads. Otherwise it writes to stderr past our log, and
    # tries to pause its threads whenever a kubeconfig's exec plugin is started.
    if flags["grpc_listen"] or flags.get("socket"):
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


def run_daemon(flags: Flags, assemble: Callable[["Cluster"], Sequence["Runnable"]]) -> NoReturn:
    # Imported here, as in each command, so that --help and completion answer at once.
    from lease_identity.kube.cluster import load_cluster
    from lease_identity.manager.logs import set_up_logs
    from lease_identity.manager.process import run_process
    from lease_identity.manager.thread import ManagerThread
    from lease_identity.serve.servers import read_serving, serving_manager

    prepare_grpc(flags)
    serving = read_serving(flags)
    cluster = load_cluster(flags["kubeconfig"], flags["context"])
    set_up_logs(flags["log_format"], flags["log_level"], cluster.login.redact)
    sys.exit(run_process(ManagerThread(serving_manager(cluster, assemble(cluster), serving))))
