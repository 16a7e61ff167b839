"""`lease-identity demo`."""

import contextlib
import sys

from lease_identity.cli import options
from lease_identity.runtime.settings import Settings, switch
from lease_identity.status.terminal import is_terminal, warn, write


class DemoSettings(Settings):
    once: bool = switch("Run the demo once and exit, with status 0 only if every step was seen.")


@options.command(
    DemoSettings,
    short_help="Show how `run` works, on a temporary local control plane.",
    epilog=options.examples("demo", "demo --once"),
)
def demo(once: bool) -> int:
    """Start a real etcd and kube-apiserver on loopback, and show how `run` works.

    The demo starts three replicas. One crashes, its Lease is collected, and it is replaced. Another
    stops cleanly. Then `wait` holds back a migration during an upgrade. Your own cluster and
    settings are not used. The first run downloads the control plane, which needs the 'local' extra.
    """
    if sys.platform == "win32":
        warn("error: demo needs Linux or macOS; on Windows, run it in WSL")
        return 2
    # An interrupt is a failure only with --once.
    quiet = [] if once else [KeyboardInterrupt]
    with contextlib.suppress(*quiet):
        return _demo(once)
    return 0


def _demo(once: bool) -> int:
    import logging

    from lease_identity.demo.replicas import Replicas
    from lease_identity.demo.story import Display, StepNotSeen, play
    from lease_identity.kube.errors import ApiError
    from lease_identity.local import ControlPlane, ControlPlaneError
    from lease_identity.runtime.installs import need
    from lease_identity.runtime.process import run_interruptibly
    from lease_identity.status.screen import Screen
    from lease_identity.status.tables import Layout

    need("demo", "kopf", extra="local")  # For its replicas. Say so before the download.
    logging.disable()  # A log line would break the table.
    write("Starting a real etcd and kube-apiserver on loopback. Your cluster is not used.")
    try:
        with (
            ControlPlane() as plane,
            contextlib.closing(Replicas(plane.kubeconfig)) as replicas,
            Screen(Layout()) if is_terminal() else contextlib.nullcontext() as screen,
        ):
            run_interruptibly(lambda: play(plane, replicas, Display(screen), stay=not once))
    except (ControlPlaneError, StepNotSeen, ApiError) as error:
        warn(f"error: {error}")  # main() would join a quoted log into one line.
        return 1
    return 0
