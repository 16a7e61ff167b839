"""`lease-identity require`."""

from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import read_group_argument, run_tool, was_typed
from lease_identity.gate.settings import RequireSettings
from lease_identity.kube.settings import ClusterSettings, KubectlSettings
from lease_identity.status.terminal import encodable, warn, write

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster

_EPILOG = """\b
It prints the group's requirements, one on each line. With no condition, it does only that.
A lower --at-least never replaces a higher one.

\b
Exit status:
  0   The requirements are recorded, lifted or printed.
  1   The conditions did not hold at the timeout. Nothing is recorded.
  2   A setting is wrong.
  3   The API or the record could not be read or written.
"""


class RequireCommandSettings(ClusterSettings, RequireSettings, KubectlSettings):
    pass


@options.command(
    RequireCommandSettings,
    without=[
        "all",
        "agree",
        "selector",
        "apiservers",
        "watch_group",
        "all_groups",
        "all_namespaces",
    ],
    short_help="Wait for some conditions, and then refuse members that fail them.",
    epilog=_EPILOG
    + options.examples(
        "require -n shop checkout --at-least version=2",
        "require -n shop checkout --supports codecs=zstd",
        "require -n shop checkout                  # print the requirements",
        "require -n shop checkout --lift version   # before a planned rollback",
    ),
)
@click.argument("name", metavar="[GROUP]", required=False)
def require(name: str | None, **flags: Any) -> int:
    """Wait as `wait` does, and then record the conditions. GROUP is the same as --group.

    From then on, a member that does not meet them cannot join the group: it exits with status 4.
    """
    if not (flags["at_least"] or flags["supports"] or was_typed("expected")):
        flags["expected"] = None  # Its variable is there for other commands.
    settings = RequireCommandSettings.where_set(**flags | read_group_argument(name, flags))
    verb = "record" if settings.requirements else "lift" if settings.lift else "read"
    return run_tool(flags, f"{verb} the requirements", lambda cluster: _require(cluster, settings))


async def _require(cluster: "Cluster", settings: RequireCommandSettings) -> int:
    from lease_identity.gate.require import run_require

    requirements = await run_require(
        cluster,
        settings,
        lambda line: warn(f"waiting: {line}"),
        lambda line: warn(f"warning: {line}"),
        settings.request_timeout,
    )
    group = settings.scope.main_group
    if settings.requirements:
        warn(f"recorded; the group {group} now refuses a member that does not meet these:")
    elif not requirements:
        warn(f"the group {group} has no requirements")
    write(*map(encodable, requirements.entries()))
    return 0
