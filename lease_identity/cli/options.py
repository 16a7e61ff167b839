"""The flags that commands share, and the checked settings that they become."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from lease_identity.core.errors import SettingError
from lease_identity.core.scope import Scope, make_scope
from lease_identity.core.settings import (
    DEFAULT_GROUP,
    DEFAULT_NAMESPACE,
    quoted,
    to_seconds,
)

Flags = Mapping[str, Any]
F = TypeVar("F", bound=Callable[..., Any])


def variable_of(flag: str) -> str:
    return "LEASE_IDENTITY_" + flag.lstrip("-").replace("-", "_").upper()


def option(*names: str, **attributes: Any) -> Callable[[F], F]:
    """A flag that is also an environment variable. To click, an empty variable is an unset one."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    attributes.setdefault("show_default", "default" in attributes)
    return click.option(*names, envvar=variable_of(flag), **attributes)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for each in reversed(options):
            command = each(command)
        return command

    return apply


class _Label(click.types.StringParamType):
    envvar_list_splitter = ","


cluster_options = together(
    option(
        "--kubeconfig",
        type=click.Path(readable=False),
        help="The kubeconfig file.  [default: as kubectl, then in-cluster]",
    ),
    option("--context", metavar="NAME", help="The kubeconfig context."),
    option(
        "-n",
        "--namespace",
        metavar="NAME",
        help=f"The Leases' namespace.  [default: {DEFAULT_NAMESPACE}]",
    ),
    option(
        "--group",
        metavar="NAME",
        help=f"The Leases' name prefix and k8s.io/component label.  [default: {DEFAULT_GROUP}]",
    ),
    option(
        "--renew-interval",
        default="10s",
        metavar="DURATION",
        help="The heartbeat; also assumed for Leases that state none.",
    ),
)

holder_options = together(
    option(
        "--lease-duration",
        default="1h",
        metavar="DURATION",
        help="How long the Lease outlasts its last renewal: whole seconds, at least 4 intervals.",
    ),
    option("--hostname", help="The Lease's hostname: any text.  [default: the machine's]"),
    option(
        "--label",
        "labels",
        type=_Label(),
        multiple=True,
        metavar="KEY=VALUE",
        help="A further label on the Lease. Repeatable; comma-separated in the variable.",
    ),
    option("--stable-id", help="Keep one Lease, named after this text, across restarts."),
    option(
        "--release/--no-release",
        default=None,
        show_default=False,
        help="Delete the Lease on a clean exit.  [default: release, unless --stable-id]",
    ),
    option(
        "--probe",
        metavar="URL",
        help="Renew only while this is healthy: http, https, tcp, grpc or grpcs "
        "://HOST:PORT[/PATH or /SERVICE].",
    ),
    option("--probe-ca", type=click.Path(readable=False), help="The CA of the probed server."),
    option("--probe-cert", type=click.Path(readable=False), help="The probe's client certificate."),
    option("--probe-key", type=click.Path(readable=False), help="The key of that certificate."),
    option("--probe-insecure", is_flag=True, help="Do not verify the probed server's certificate."),
    option(
        "--probe-timeout",
        metavar="DURATION",
        help="When an unanswered probe has failed.  [default: 1s, or the interval if shorter]",
    ),
)

reader_options = together(
    option(
        "-l",
        "--selector",
        metavar="SELECTOR",
        help="Read the Leases with these labels, and report them under --group.",
    ),
    option("--apiservers", is_flag=True, help="Read the cluster's real kube-apiserver Leases."),
)

expected_option = option(
    "--expected", type=click.IntRange(min=0), metavar="N", help="How many members there should be."
)


def holder_keywords(flags: Flags) -> Flags:
    """The flags of a holder, in the form that the library's keywords have."""
    defaults = {"namespace": DEFAULT_NAMESPACE, "group": DEFAULT_GROUP}
    unset = {key: default for key, default in defaults.items() if flags[key] is None}
    return {**flags, **unset, "labels": _read_labels(flags["labels"])}


def scope_from(flags: Flags) -> Scope:
    return make_scope(
        namespace=flags["namespace"],
        group=flags["group"],
        renew_interval=to_seconds("renew_interval", flags["renew_interval"]),
        selector=flags["selector"],
        apiservers=flags["apiservers"],
    )


def _read_labels(pairs: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in filter(None, map(str.strip, pairs)):
        key, equals, value = pair.partition("=")
        if not equals:
            raise SettingError("labels", f"{quoted(pair)} has no '='; write KEY=VALUE")
        if labels.setdefault(key, value) != value:
            raise SettingError("labels", f"{quoted(key)} has two values; give one")
    return labels
