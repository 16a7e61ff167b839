"""`lease-identity demo`."""

import contextlib

import click

from lease_identity.cli import options
from lease_identity.cli.terminal import is_terminal, warn, write


@click.command(short_help="Show `run` at work on a control plane of its own.")
@options.option(
    "--once", is_flag=True, help="Exit after the story, with 0 only if each step was seen."
)
def demo(once: bool) -> int:
    """Start a real etcd and kube-apiserver on loopback, and show `run` at work on them.

    Three replicas start; one crashes, is collected and is replaced; one stops cleanly. Your own
    cluster and settings are not used. The first run downloads the control plane, which needs the
    extra 'local'.
    """
    # Only an interrupted --once has failed.
    quiet = [] if once else [KeyboardInterrupt]
    with contextlib.suppress(*quiet):
        return _demo(once)
    return 0


def _demo(once: bool) -> int:
    import logging

    from lease_identity.cli.display import DemoDisplay
    from lease_identity.cli.screen import Screen
    from lease_identity.demo.replicas import EXPECTED, Replicas
    from lease_identity.demo.story import StepNotSeen, play
    from lease_identity.kube.errors import ApiError
    from lease_identity.local import ControlPlane, ControlPlaneError
    from lease_identity.manager.signals import run_interruptibly

    logging.disable()  # A log line would tear the table.
    write("Starting a real etcd and kube-apiserver on loopback. Your cluster is not used.")
    try:
        with (
            ControlPlane() as plane,
            contextlib.closing(Replicas(plane.kubeconfig)) as replicas,
            Screen(EXPECTED) if is_terminal() else contextlib.nullcontext() as screen,
        ):
            run_interruptibly(lambda: play(plane, replicas, DemoDisplay(screen), stay=not once))
    except (ControlPlaneError, StepNotSeen, ApiError) as error:
        warn(f"error: {error}")  # Not through main(), which would fold a quoted log into one line.
        return 1
    return 0
