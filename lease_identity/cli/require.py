"""`lease-identity require`."""

from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import TIMED_OUT, connect, give_up, read_group_argument, was_typed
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


class CommandSettings(ClusterSettings, RequireSettings, KubectlSettings):
    pass


@options.command(
    CommandSettings,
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
    settings = CommandSettings.where_set(**flags | read_group_argument(name, flags))

    from lease_identity.runtime.process import run_interruptibly

    cluster = connect(flags)
    return run_interruptibly(lambda: _require(cluster, settings))


async def _require(cluster: "Cluster", settings: CommandSettings) -> int:
    from lease_identity.gate.require import run_require
    from lease_identity.gate.rules.verdict import WaitTimeout
    from lease_identity.kube.errors import ApiError

    try:
        requirements = await run_require(
            cluster,
            settings,
            lambda line: warn(f"waiting: {line}"),
            lambda line: warn(f"warning: {line}"),
            settings.request_timeout,
        )
    except WaitTimeout as error:
        warn(f"error: {error}")
        return TIMED_OUT
    except ApiError as error:
        work = "record" if settings.requirements else "lift" if settings.lift else "read"
        return give_up(f"{work} the requirements", cluster.server, error)
    if not requirements:
        warn(f"the group {settings.scope.main_group} has no requirements")
    write(*map(encodable, requirements.entries()))
    return 0
