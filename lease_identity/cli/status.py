"""`lease-identity status`."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import (
    NOT_KNOWN,
    give_up,
    ignored_namespace,
    read_group_argument,
    reader_keywords,
    run_tool,
)
from lease_identity.kube.settings import ClusterSettings, KubectlSettings
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.runtime.settings import choice, invalid, setting, switch
from lease_identity.status.terminal import is_terminal, warn

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster
    from lease_identity.status.readings import Reading
    from lease_identity.status.tables import Layout
    from lease_identity.view.rules.state import State

_COUNT_DIFFERS = 1

_EPILOG = """\b
States:
  live      The Lease was renewed within the last 4 intervals.
  stale     It was not, or it says why the member is down. The member may come back.
  expired   It was not renewed for its whole duration. `run` will delete it.
  invalid   It has no readable renewTime or duration.

\b
Exit status:
  0   Every count is as expected, or no count is expected.
  1   A live count is outside its expected count.
  2   A setting is wrong.
  3   A live count or an expected count is not known.
"""


def _read_states(setting: str, texts: Sequence[str]) -> "set[State]":
    from lease_identity.view.rules.state import State

    words = [word for text in texts for word in text.lower().replace(",", " ").split() or [text]]
    if wrong := [word for word in words if word not in list(State)]:
        raise invalid(setting, wrong[0], f"use {', '.join(State)}", "state")
    return set(map(State, words))


class StatusSettings(ClusterSettings, ExpectedSettings, KubectlSettings):
    state: "set[State]" = setting(
        _read_states,
        "Print only the members in these states. The counts still include all members.",
        unset=set,
        metavar="STATE[,...]",
        repeat=str.split,
    )
    output: str = choice(
        "The output format. wide has more columns, and never drops one to fit the terminal.",
        *("table", "wide", "json", "yaml", "name"),
        default="table",
        flags=("-o", "--output"),
    )
    no_headers: bool = switch("Print only the rows of a table.")
    watch: bool = switch("Keep running, and show changes.", "-w", "--watch")

    def layout(self) -> "Layout":
        from lease_identity.status.tables import Layout

        return Layout(
            all_groups=self.scope.all_groups,
            states=self.state,
            wide=self.output == "wide",
            headers=not self.no_headers,
        )


@options.command(
    StatusSettings,
    without=["watch_group"],
    short_help="Print a group's members, or all groups, once or continuously.",
    epilog=_EPILOG
    + options.examples(
        "status -A                       # every group in the cluster",
        "status -A --state stale         # the members that are down, and why",
        "status -n shop checkout -o wide",
        "status -n shop checkout --expected auto -o json",
    ),
)
@click.argument("name", metavar="[GROUP]", required=False)
def status(name: str | None, **flags: Any) -> int:
    """Print the members of a group and their states. GROUP is the same as --group.

    With --all-groups or -A, print one row for each group. If you may list pods, also name each
    pod that has no live Lease, and why.
    """
    arguments = read_group_argument(name, flags)
    settings = StatusSettings.where_set(**reader_keywords(flags | arguments, arguments))
    if warning := ignored_namespace(flags):
        warn(f"warning: {warning}")
    with contextlib.suppress(*[KeyboardInterrupt] if settings.watch else []):
        return run_tool(flags, "list the Leases", lambda cluster: _show(cluster, settings))
    return 0


async def _show(cluster: "Cluster", settings: StatusSettings) -> int:
    from lease_identity.view.listing import NoCount

    show = _watch if settings.watch else _print_once
    try:
        return await cluster.login.patiently(lambda: show(cluster, settings))
    except NoCount as error:
        return give_up("count the members", cluster.server, error)


async def _print_once(cluster: "Cluster", settings: StatusSettings) -> int:
    from lease_identity.status.printer import Printer
    from lease_identity.status.readings import read_once

    reading = await read_once(cluster, settings, settings.request_timeout)
    Printer(settings.scope, settings.output, settings.layout(), watch=False).show(reading)
    return _exit_status(reading, settings)


def _exit_status(reading: "Reading", settings: StatusSettings) -> int:
    groups = reading.groups
    if any(group.is_outside_expected for group in groups):
        return _COUNT_DIFFERS
    if reading.incomplete or any(g.not_current or g.expected_unknown for g in groups):
        return NOT_KNOWN
    if settings.expected is None:  # If the user asked for the check, it must not pass unchecked.
        return 0
    if not groups and (fixed := settings.expectation.fixed) is not None:
        return 0 if fixed.fits(0) else _COUNT_DIFFERS
    checked = [group.expected is not None for group in groups]
    # Among all groups, it is normal that some have no workload.
    return 0 if any(checked) and (all(checked) or not settings.scope.only_name) else NOT_KNOWN


async def _watch(cluster: "Cluster", settings: StatusSettings) -> int:
    import logging

    from lease_identity.kube.errors import place
    from lease_identity.status.printer import Printer
    from lease_identity.status.readings import follow

    scope = settings.scope
    logging.disable()  # Readings report problems, and a log line would break the table.
    with contextlib.ExitStack() as stack:
        show, tick = Printer(scope, settings.output, settings.layout(), watch=True).show, None
        if settings.output in ("table", "wide") and is_terminal():
            from lease_identity.status.screen import TICK_SECONDS, Screen

            title = f"Groups {place(scope.read_namespace)}"
            if not scope.all_groups:
                title = f"Group {scope.main_group.name} in {scope.namespace}"
            screen = stack.enter_context(Screen(settings.layout(), f"{title} (Ctrl-C to quit)"))
            show, tick = screen.show, TICK_SECONDS
        readings = follow(cluster, settings, tick, settings.request_timeout)
        async with contextlib.aclosing(readings):
            async for reading in readings:
                show(reading)
    return 0
