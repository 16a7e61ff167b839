"""`lease-identity wait`."""

from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import read_group_argument, run_tool
from lease_identity.gate.settings import Conditions
from lease_identity.kube.settings import ClusterSettings, KubectlSettings
from lease_identity.lease.profile import MOST_DATA_BYTES
from lease_identity.runtime.text import printable
from lease_identity.status.terminal import warn, write

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster

_LONGEST_VALUE = 4 * MOST_DATA_BYTES  # Even if every character is escaped.

_EPILOG = """\b
"Every member" includes stale members, because they may come back. Only a member that is
known to have ended is left out. A key is looked up in the data, and then in the labels.
--expected counts only live members, but a stale member blocks --expected 0.

\b
A condition on members also needs a Lease for each pod of the group, and each rollout to be
complete. That needs permission to list pods and workloads.

\b
Exit status:
  0   The conditions hold.
  1   They did not hold at the timeout.
  2   A setting is wrong.
  3   The API could not be read at the timeout.
"""


class WaitSettings(ClusterSettings, Conditions, KubectlSettings):
    pass


@options.command(
    WaitSettings,
    without=["watch_group", "all_groups", "all_namespaces"],
    short_help="Wait until the members of a group meet some conditions.",
    epilog=_EPILOG
    + options.examples(
        "wait -n shop checkout --all version=2 --expected auto",
        "wait -n shop checkout --at-least version=2.1 --allow-empty",
        "wait -n shop checkout --supports codecs=zstd --timeout 0",
        "wait -n shop checkout --agree schema",
    ),
)
@click.argument("name", metavar="[GROUP]", required=False)
def wait(name: str | None, **flags: Any) -> int:
    """Wait until all the conditions hold together. GROUP is the same as --group.

    Use it before a step that needs every server to be ready, such as a migration.
    """
    conditions = [flags[each] for each in ("expected", "all", "at_least", "supports", "agree")]
    if all(condition is None for condition in conditions):
        raise click.UsageError(
            "a condition is missing; use --expected, --all, --at-least, --supports or --agree"
        )
    settings = WaitSettings.where_set(**flags | read_group_argument(name, flags))
    return run_tool(flags, "check the conditions", lambda cluster: _wait(cluster, settings))


async def _wait(cluster: "Cluster", settings: WaitSettings) -> int:
    from lease_identity.gate.gate import Gate
    from lease_identity.view.rules.member import summarize_members

    gate = Gate(cluster, settings, settings.request_timeout)
    result = await gate.wait(lambda line: warn(f"waiting: {line}"))
    warn(f"the conditions hold: {summarize_members(result.members)}")
    write(*(printable(value, _LONGEST_VALUE) for value in result.agreed.values()))
    return 0
