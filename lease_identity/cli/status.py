"""`lease-identity status`."""

import contextlib
from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.terminal import is_terminal, warn
from lease_identity.core.scope import Scope, read_scope
from lease_identity.core.state import State

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster

_COUNT_DIFFERS = 1
_UNREADABLE = 3


@click.command(short_help="Print a group's members, once or continuously.")
@options.cluster_options
@options.reader_options
@options.expected_option
@options.option(
    "-o",
    "--output",
    type=click.Choice(["table", "wide", "json", "name"]),
    default="table",
    help="The output format. wide adds the duration, the holder's clock offset, the holder, "
    "the labels, the address, the time since joining, the restarts and the memory.",
)
@options.option("-w", "--watch", is_flag=True, help="Keep running, and show changes.")
def status(**flags: Any) -> int:
    """Print the members of a group and their states.

    The exit status is 1 if the live count differs from --expected, and 3 if the API cannot be read.
    """
    scope = read_scope(flags)
    quiet = [KeyboardInterrupt] if flags["watch"] else []
    with contextlib.suppress(*quiet):
        from lease_identity.kube.cluster import load_cluster
        from lease_identity.manager.signals import run_interruptibly

        cluster = load_cluster(flags["kubeconfig"], flags["context"])
        return run_interruptibly(lambda: _show(cluster, scope, flags))
    return 0


async def _show(cluster: "Cluster", scope: Scope, flags: options.Flags) -> int:
    from lease_identity.kube.errors import ApiError
    from lease_identity.manager.signals import exit_within
    from lease_identity.watch.readings import NotCurrent

    show = _watch if flags["watch"] else _print_once
    try:
        return await cluster.login.patiently(
            lambda: show(cluster, scope, flags["output"], flags["expected"])
        )
    except ApiError as error:
        work = "count the members" if isinstance(error, NotCurrent) else "list the Leases"
        warn(f"error: cannot {work} at {cluster.server}: {error}")
        exit_within(1, _UNREADABLE)
        return _UNREADABLE


async def _print_once(cluster: "Cluster", scope: Scope, output: str, expected: int | None) -> int:
    from lease_identity.cli.printer import Printer
    from lease_identity.watch.readings import read_once

    reading = await read_once(cluster, scope)
    Printer(scope, output, expected, watch=False).show(reading)
    live = sum(member.state is State.LIVE for member in reading.members)
    return 0 if expected in (None, live) else _COUNT_DIFFERS


async def _watch(cluster: "Cluster", scope: Scope, output: str, expected: int | None) -> int:
    import logging

    from lease_identity.cli.printer import Printer
    from lease_identity.watch.readings import follow

    logging.disable()  # Readings report problems, and a log line would break the table.
    with contextlib.ExitStack() as stack:
        show, tick = Printer(scope, output, expected, watch=True).show, None
        if output in ("table", "wide") and is_terminal():
            from lease_identity.cli.screen import TICK_SECONDS, Screen

            title = f"Group {scope.main_group} in {scope.namespace} (Ctrl-C to quit)"
            screen = stack.enter_context(Screen(expected, wide=output == "wide", title=title))
            show, tick = screen.show, TICK_SECONDS
        async with contextlib.aclosing(follow(cluster, scope, tick)) as readings:
            async for reading in readings:
                show(reading)
    return 0
