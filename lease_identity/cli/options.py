"""What the commands share: their flags, how they start, and how they give up.

Slow modules are imported in functions, here and in each command, so that --help is fast.
"""

import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import click

from lease_identity.hold.settings import to_group
from lease_identity.kube.settings import ClusterSettings
from lease_identity.runtime.flags import options_for
from lease_identity.runtime.settings import LogSettings, SettingError, Settings
from lease_identity.runtime.text import quoted
from lease_identity.serve.settings import ServerSettings
from lease_identity.status.terminal import warn

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster

_TIMED_OUT, NOT_KNOWN = 1, 3  # Exit statuses.

Flags = Mapping[str, Any]


_NARROWER = {
    "all_groups": {"group", "selector", "apiservers"},
    "all_namespaces": {"namespace", "all_groups", "selector", "apiservers"},
}


class DaemonSettings(ClusterSettings, ServerSettings, LogSettings):
    """For the commands that run until they get a signal."""


class ExporterSettings(DaemonSettings):
    """For the commands that count, and so serve their metrics by default."""

    listen = ServerSettings.variant("listen", default="127.0.0.1:8080", shown_default="")


def was_typed(keyword: str) -> bool:
    source = click.get_current_context().get_parameter_source(keyword)
    return source is click.core.ParameterSource.COMMANDLINE


def reader_keywords(flags: Flags, arguments: Collection[str] = ()) -> Flags:
    """A typed flag wins over a variable that contradicts it. The `arguments` were typed too."""
    typed = {*filter(was_typed, flags), *arguments}
    keywords = dict(flags)
    if typed & {"all_groups", "all_namespaces"} and "group" not in typed:
        keywords["group"] = None
    for wide, narrower in _NARROWER.items():
        if wide not in typed and typed & narrower:
            keywords[wide] = False
    return keywords


def ignored_namespace(flags: Flags) -> str | None:
    """kubectl accepts -n with -A, so an alias that adds -n must keep working."""
    ignored = was_typed("all_namespaces") and was_typed("namespace")
    return "-A reads all namespaces, so --namespace has no effect" if ignored else None


def read_group_argument(name: str | None, flags: Flags) -> dict[str, Any]:
    """The flags that GROUP stands for. It may be NAMESPACE/GROUP, as `status -A` prints it."""
    if name is None:
        return {}
    namespace, slash, group = name.rpartition("/")
    try:
        to_group("group", group)
    except SettingError as error:
        raise click.UsageError(f"GROUP: {error.problem}") from None
    given: dict[str, Any] = {"group": group} | ({"namespace": namespace} if slash else {})
    for keyword, value in given.items():
        if was_typed(keyword) and flags[keyword] != value:
            raise SettingError(keyword, f"it differs from the argument {quoted(name)}; remove one")
    wider = ["all_groups", "all_namespaces"] if slash else ["all_groups"]
    if any(flags.get(keyword) and was_typed(keyword) for keyword in wider):
        raise click.UsageError(f"{quoted(name)} is one group; remove it, or --all-groups and -A")
    return given | dict.fromkeys(wider, False)


def command(
    settings: type[Settings], *, without: Collection[str] = (), **details: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """A command with a flag for each of these settings."""
    return click.command(params=options_for(settings, without), **details)


def examples(*commands: str) -> str:
    """The end of a command's help. `\\b` stops click from joining the lines."""
    return "\n\b\nExamples:\n" + "".join(f"  lease-identity {each}\n" for each in commands)


def prepare_grpc(settings: DaemonSettings) -> None:
    # The C core of grpc reads these when it loads. Without them, it writes directly to stderr, and
    # tries to pause its threads each time a kubeconfig's exec plugin is started.
    if settings.grpc_listen or settings.socket:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


def start_logs(settings: LogSettings, cluster: "Cluster") -> None:
    """Set up the log, and move the warnings that waited for it there."""
    from lease_identity.runtime.logs import log, set_up_logs

    set_up_logs(settings.log_format, settings.log_level, cluster.login.redact)
    warnings = click.get_current_context().ensure_object(list)
    while warnings:
        log.warning("%s", warnings.pop(0), extra={"event": "unknown_variable"})


def start_daemon(settings: DaemonSettings) -> "Cluster":
    from lease_identity.kube.cluster import load_cluster

    prepare_grpc(settings)
    start_logs(settings, cluster := load_cluster(settings.kubeconfig, settings.context))
    return cluster


def run_tool(flags: Flags, work: str, main: Callable[["Cluster"], Awaitable[int]]) -> int:
    """Run a command that has kubectl's flags. If the API fails, it says "cannot `work`"."""
    from lease_identity.gate.rules.verdict import WaitTimeout
    from lease_identity.kube.cluster import Overrides, load_cluster
    from lease_identity.kube.errors import ApiError
    from lease_identity.runtime.process import run_interruptibly

    cluster = load_cluster(flags["kubeconfig"], flags["context"], Overrides.where_set(**flags))

    async def run() -> int:
        try:
            return await main(cluster)
        except WaitTimeout as error:
            warn(f"error: {error}")
            return _TIMED_OUT
        except ApiError as error:
            return give_up(work, cluster.server, error)

    return run_interruptibly(run)


def give_up(work: str, server: str, error: Exception) -> int:
    """Report the error, and return the exit status. A request that hangs cannot delay the exit."""
    from lease_identity.runtime.process import exit_within

    warn(f"error: cannot {work} at {server}: {error}")
    exit_within(1, NOT_KNOWN)
    return NOT_KNOWN
