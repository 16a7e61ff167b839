"""`lease-identity status`."""

import contextlib
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from lease_identity.cli import options
from lease_identity.cli.connecting import NOT_KNOWN, connect, give_up
from lease_identity.cli.keywords import ignored_namespace, read_group_argument, reader_keywords
from lease_identity.pods.settings import Expectation, make_expectation
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import quoted
from lease_identity.status.terminal import is_terminal, warn
from lease_identity.view.rules.scope import Scope
from lease_identity.view.rules.state import State
from lease_identity.view.settings import read_scope

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster
    from lease_identity.status.readings import Reading
    from lease_identity.status.tables import Layout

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


class _Request(NamedTuple):
    scope: Scope
    expectation: Expectation
    layout: "Layout"
    output: str
    deadline: float
    needs_expected: bool  # The user asked for the check, so it must not pass unchecked.


@click.command(
    short_help="Print a group's members, or all groups, once or continuously.",
    epilog=_EPILOG
    + options.examples(
        "status -A                       # every group in the cluster",
        "status -A --state stale         # who is missing, and why",
        "status -n shop checkout -o wide",
        "status -n shop checkout --expected auto -o json",
    ),
)
@click.argument("name", metavar="[GROUP]", required=False)
@options.cluster_options
@options.reader_options
@options.all_groups_options
@options.expected_option()
@options.option(
    "--state",
    multiple=True,
    metavar="STATE[,...]",
    help="Print only the members in these states. The counts still include all members.",
)
@options.option(
    "-o",
    "--output",
    type=click.Choice(["table", "wide", "json", "yaml", "name"]),
    default="table",
    help="The output format. wide has more columns, and never drops one to fit the terminal.",
)
@options.option("--no-headers", is_flag=True, help="Print only the rows of a table.")
@options.option("-w", "--watch", is_flag=True, help="Keep running, and show changes.")
@options.kubectl_options
def status(name: str | None, **flags: Any) -> int:
    """Print the members of a group and their states. GROUP is the same as --group.

    With --all-groups or -A, print one row for each group.
    """
    arguments = read_group_argument(name, flags)
    scope = read_scope(reader_keywords(flags | arguments, arguments))
    if warning := ignored_namespace(flags):
        warn(f"warning: {warning}")
    expectation = make_expectation(flags["expected"], scope)
    states = _read_states(flags["state"])
    quiet = [KeyboardInterrupt] if flags["watch"] else []
    with contextlib.suppress(*quiet):
        from lease_identity.runtime.process import run_interruptibly
        from lease_identity.status.tables import Layout

        layout = Layout(
            all_groups=scope.all_groups,
            states=states,
            wide=flags["output"] == "wide",
            headers=not flags["no_headers"],
        )
        cluster, deadline = connect(flags)
        asked = flags["expected"] is not None
        request = _Request(scope, expectation, layout, flags["output"], deadline, asked)
        return run_interruptibly(lambda: _show(cluster, request, watch=flags["watch"]))
    return 0


def _read_states(texts: tuple[str, ...]) -> set[State]:
    words = [word for text in texts for word in text.lower().replace(",", " ").split() or [text]]
    if wrong := [word for word in words if word not in list(State)]:
        problem = f"{quoted(wrong[0])} is not a valid state; use {', '.join(State)}"
        raise SettingError("state", problem)
    return set(map(State, words))


async def _show(cluster: "Cluster", request: _Request, *, watch: bool) -> int:
    from lease_identity.kube.errors import ApiError
    from lease_identity.view.listing import NotCurrent

    show = _watch if watch else _print_once
    try:
        return await cluster.login.patiently(lambda: show(cluster, request))
    except ApiError as error:
        work = "count the members" if isinstance(error, NotCurrent) else "list the Leases"
        return give_up(work, cluster.server, error)


async def _print_once(cluster: "Cluster", request: _Request) -> int:
    from lease_identity.status.printer import Printer
    from lease_identity.status.readings import read_once

    reading = await read_once(cluster, request.scope, request.expectation, request.deadline)
    Printer(request.scope, request.output, request.layout, watch=False).show(reading)
    return _exit_status(reading, request)


def _exit_status(reading: "Reading", request: _Request) -> int:
    groups = reading.groups
    if any(group.is_outside_expected for group in groups):
        return _COUNT_DIFFERS
    if reading.workloads_unknown or any(g.not_current or g.expected_unknown for g in groups):
        return NOT_KNOWN
    if not request.needs_expected:
        return 0
    if not groups and (fixed := request.expectation.fixed) is not None:
        return 0 if fixed.fits(0) else _COUNT_DIFFERS
    checked = [group.expected is not None for group in groups]
    # Among all groups, it is normal that some have no workload.
    return 0 if any(checked) and (all(checked) or not request.scope.only_name) else NOT_KNOWN


async def _watch(cluster: "Cluster", request: _Request) -> int:
    import logging

    from lease_identity.kube.errors import place
    from lease_identity.status.printer import Printer
    from lease_identity.status.readings import follow

    scope = request.scope
    logging.disable()  # Readings report problems, and a log line would break the table.
    with contextlib.ExitStack() as stack:
        show, tick = Printer(scope, request.output, request.layout, watch=True).show, None
        if request.output in ("table", "wide") and is_terminal():
            from lease_identity.status.screen import TICK_SECONDS, Screen

            title = f"Groups {place(scope.read_namespace)}"
            if not scope.all_groups:
                title = f"Group {scope.main_group.name} in {scope.namespace}"
            screen = stack.enter_context(Screen(request.layout, f"{title} (Ctrl-C to quit)"))
            show, tick = screen.show, TICK_SECONDS
        readings = follow(cluster, scope, request.expectation, tick, request.deadline)
        async with contextlib.aclosing(readings):
            async for reading in readings:
                show(reading)
    return 0
