"""`lease-identity wait`."""

import re
from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.connecting import connect, give_up
from lease_identity.cli.keywords import Flags, read_group_argument
from lease_identity.gate.rules import WaitTimeout
from lease_identity.gate.settings import Conditions, make_conditions
from lease_identity.lease.profile import MOST_DATA_BYTES
from lease_identity.pods.settings import make_expectation
from lease_identity.runtime.settings import SettingError, read_data, read_lists, to_timeout
from lease_identity.runtime.text import printable, quoted
from lease_identity.status.terminal import warn, write
from lease_identity.view.rules.member import summarize_members
from lease_identity.view.settings import read_scope

if TYPE_CHECKING:
    from lease_identity.gate.gate import Gate

_SELECTOR = re.compile(r"^[^=]*==|,[^=]*=")  # As a value, it would only make us time out.
_TIMED_OUT = 1
_LONGEST_VALUE = 4 * MOST_DATA_BYTES  # Even if every character is escaped.

_EPILOG = """\b
"Every member" includes stale members, because they may come back. Only a member that is
known to have ended is left out. A key is looked up in the data, and then in the labels.
--expected counts only live members, but a stale member blocks --expected 0.

\b
Exit status:
  0   The conditions hold.
  1   They did not hold at the timeout.
  2   A setting is wrong.
  3   The API could not be read at the timeout.
"""


@click.command(
    short_help="Wait until the members of a group meet some conditions.",
    epilog=_EPILOG
    + options.examples(
        "wait -n shop checkout --all version=2 --expected auto",
        "wait -n shop checkout --supports codecs=zstd --timeout 0",
        "wait -n shop checkout --agree schema",
    ),
)
@click.argument("name", metavar="[GROUP]", required=False)
@options.cluster_options
@options.reader_options
@options.expected_option(default=None, multiple=True)
@options.pairs_option("--all", "Every member must have this value.")
@options.pairs_option("--supports", "Every member's comma-separated list must include this value.")
@options.option(
    "--agree",
    multiple=True,
    metavar="KEY",
    help="Every member must have the same value, which is printed. You can repeat this flag.",
)
@options.option(
    "--timeout", default="5m", metavar="DURATION", help="When to give up. 0 checks once."
)
@options.kubectl_options
def wait(name: str | None, **flags: Any) -> int:
    """Wait until all the conditions hold together. GROUP is the same as --group.

    Use it before a step that needs every server to be ready, such as a migration.
    """
    scope = read_scope(flags | read_group_argument(name, flags))
    conditions = _read_conditions(flags)
    expectation = make_expectation(_read_expected(flags), scope)
    timeout = to_timeout("timeout", flags["timeout"], may_be_zero=True)

    from lease_identity.gate.gate import Gate
    from lease_identity.runtime.process import run_interruptibly

    cluster, deadline = connect(flags)
    gate = Gate(cluster, scope, conditions, expectation, deadline)
    return run_interruptibly(lambda: _wait(gate, timeout, cluster.server))


def _read_expected(flags: Flags) -> str | None:
    """If the last value won, as with other flags, the gate would ignore a condition."""
    values: set[str] = {*flags["expected"]}
    if len(values) > 1:
        raise SettingError("expected", "it has more than one value; use only one")
    return next(iter(values), None)


def _read_conditions(flags: Flags) -> Conditions:
    counts = bool(flags["expected"])
    if not (counts or flags["all"] or flags["supports"] or flags["agree"]):
        raise click.UsageError(
            "a condition is missing; use --expected, --all, --supports or --agree"
        )
    for setting in ("all", "supports"):
        for text in flags[setting]:
            if not text.strip() or (_SELECTOR.search(text) and not text.lstrip().startswith("{")):
                advice = "use one KEY=VALUE in each flag, or a JSON object"
                raise SettingError(setting, f"{quoted(text)} is not valid; {advice}")
    return make_conditions(
        counts=counts,
        all=read_data(flags["all"], "all") if flags["all"] else None,
        supports=read_lists(flags["supports"], "supports") if flags["supports"] else None,
        agree=flags["agree"] or None,
    )


async def _wait(gate: "Gate", timeout: float, server: str) -> int:
    from lease_identity.kube.errors import ApiError

    try:
        result = await gate.wait(timeout, lambda line: warn(f"waiting: {line}"))
    except WaitTimeout as error:
        warn(f"error: {error}")
        return _TIMED_OUT
    except ApiError as error:
        return give_up("check the conditions", server, error)
    warn(f"the conditions hold: {summarize_members(result.members)}")
    write(*(printable(value, _LONGEST_VALUE) for value in result.agreed.values()))
    return 0
