"""What the commands that run until a signal share: their servers, their logs and their start."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

from lease_identity.cli.options import Flags, option, together
from lease_identity.core.listen import parse_address

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster
    from lease_identity.loops.parts import Parts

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


def run_daemon(flags: Flags, wire: Callable[["Cluster"], "Parts"]) -> NoReturn:
    # Imported here, as in each command, so that --help and completion answer at once.
    from lease_identity.app.logs import set_up_logs
    from lease_identity.app.process import Serving, run_process
    from lease_identity.kube.cluster import load_cluster

    serving = Serving(
        listen=parse_address("listen", flags["listen"]),
        grpc_listen=parse_address("grpc_listen", flags["grpc_listen"]),
        socket=flags.get("socket"),
        expected=flags.get("expected"),
    )
    set_up_logs(flags["log_format"], flags["log_level"])
    cluster = load_cluster(flags["kubeconfig"], flags["context"])
    sys.exit(run_process(lambda: wire(cluster), cluster.server, serving))
