"""The flags that commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.runtime.flags import variable_of

F = TypeVar("F", bound=Callable[..., Any])


def option(*names: str, **attributes: Any) -> Callable[[F], F]:
    """A flag that is also an environment variable. click treats an empty variable as not set."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    attributes.setdefault("show_default", "default" in attributes)
    if isinstance(kind := attributes.get("type"), click.Choice):
        attributes["type"] = click.Choice(kind.choices, case_sensitive=False)
    return click.option(*names, envvar=variable_of(flag), **attributes)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for each in reversed(options):
            command = each(command)
        return command

    return apply


class _SplitAtCommas(click.types.StringParamType):
    """How the variable of a flag that can be repeated is read. click would split it at spaces."""

    envvar_list_splitter = ","


class _NeverSplit(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]  # A value may hold any separator.


cluster_options = together(
    option(
        "--kubeconfig",
        type=click.Path(readable=False),
        help="The kubeconfig file.  [default: the same as kubectl, then in-cluster]",
    ),
    option("--context", metavar="NAME", help="The kubeconfig context."),
    option(
        "-n",
        "--namespace",
        metavar="NAME",
        help=f"The namespace of the Leases.  [default: {DEFAULT_NAMESPACE}]",
    ),
    option(
        "--group",
        metavar="NAME",
        help="The name prefix of the Leases, and their k8s.io/component label.  "
        f"[default: {DEFAULT_GROUP}]",
    ),
    option(
        "--renew-interval",
        default="10s",
        metavar="DURATION",
        help="The time between renewals. Also assumed for Leases that do not state their interval.",
    ),
)

holder_options = together(
    option(
        "--lease-duration",
        default="1h",
        metavar="DURATION",
        help="How long the Lease lasts after its last renewal. "
        "It must be whole seconds, and at least 4 intervals.",
    ),
    option(
        "--hostname",
        help="The hostname to write in the Lease: any text.  [default: this machine's hostname]",
    ),
    option(
        "--label",
        "labels",
        type=_SplitAtCommas(),
        multiple=True,
        metavar="KEY=VALUE",
        help="An extra label for the Lease. You can repeat this flag. "
        "In the environment variable, separate labels with commas.",
    ),
    option(
        "--stable-id", help="Keep the same Lease across restarts. Its name is based on this text."
    ),
    option(
        "--release/--no-release",
        default=None,
        show_default=False,
        help="Delete the Lease on a clean exit.  [default: release, unless --stable-id is set]",
    ),
    option(
        "--pod",
        metavar="[NAMESPACE/]NAME",
        help="The pod that this holder runs in. The default namespace is that of the Lease.",
    ),
    option("--pod-uid", metavar="UID", help="The pod's uid. `run --pods` needs it."),
    option("--container", metavar="NAME", help="The container that this holder runs in."),
    option(
        "--server-container",
        metavar="NAME",
        help="For a sidecar: the container of the server that the Lease stands for.",
    ),
    option(
        "--address",
        metavar="HOST:PORT",
        help="Where peers reach this member. Put an IPv6 address in brackets.",
    ),
    option(
        "--data",
        type=_NeverSplit(),
        multiple=True,
        metavar="KEY=VALUE",
        help="Any text to publish, up to 4 KiB in all. You can repeat this flag. "
        'For several keys in the environment variable, use JSON: {"a": "1", "b": "2"}.',
    ),
    option(
        "--stats",
        is_flag=True,
        help="Record CPU time, memory and process count with each renewal. "
        "A sidecar sees only its own container, not the server's.",
    ),
    option(
        "--probe",
        metavar="URL",
        help="Renew only while this server is healthy. The format is "
        "SCHEME://HOST:PORT[/PATH or /SERVICE]. SCHEME is http, https, tcp, grpc or grpcs.",
    ),
    option("--probe-ca", type=click.Path(readable=False), help="The CA of the probed server."),
    option("--probe-cert", type=click.Path(readable=False), help="The probe's client certificate."),
    option("--probe-key", type=click.Path(readable=False), help="The key for --probe-cert."),
    option("--probe-insecure", is_flag=True, help="Do not verify the probed server's certificate."),
    option(
        "--probe-timeout",
        metavar="DURATION",
        help="How long to wait for an answer before the probe fails.  "
        "[default: 1s, or the interval if that is shorter]",
    ),
    option(
        "--probe-failures",
        type=click.IntRange(min=1),
        metavar="N",
        help="Make the member stale after this many failed probes in a row.  "
        "[default: 4 intervals after the last renewal]",
    ),
)

reader_options = together(
    option(
        "-l",
        "--selector",
        metavar="SELECTOR",
        help="Read the Leases with these labels, in place of the group's label. "
        "They are reported under --group.",
    ),
    option("--apiservers", is_flag=True, help="Read the cluster's real kube-apiserver Leases."),
)

all_groups_options = together(
    option("--all-groups", is_flag=True, help="Count every group in the namespace."),
    option("-A", "--all-namespaces", is_flag=True, help="Count every group in the cluster."),
)


def expected_option(
    default: str | None = "auto with all groups", *, multiple: bool = False
) -> Callable[[F], F]:
    return option(
        "--expected",
        type=_NeverSplit(),
        multiple=multiple,
        metavar="N|MIN-MAX|auto",
        help="How many members should be live. auto follows the Deployments, StatefulSets and "
        "DaemonSets that have the label lease-identity/group."
        + (f"  [default: {default}]" if default else ""),
    )


def pairs_option(flag: str, meaning: str) -> Callable[[F], F]:
    text = f"{meaning} You can repeat this flag."
    return option(flag, type=_NeverSplit(), multiple=True, metavar="KEY=VALUE", help=text)


kubectl_options = together(
    option("--cluster", metavar="NAME", help="Use this cluster of the kubeconfig."),
    option("--user", metavar="NAME", help="Use this user of the kubeconfig."),
    option("-s", "--server", metavar="URL", help="The address of the API server."),
    option("--certificate-authority", type=click.Path(readable=False), help="The server's CA."),
    option("--insecure-skip-tls-verify", is_flag=True, help="Do not verify the server."),
    option("--token", help="Log in with this bearer token, and with nothing else."),
    option("--as", "as_user", metavar="USER", help="Impersonate this user."),
    option(
        "--as-group",
        "as_groups",
        type=_SplitAtCommas(),
        multiple=True,
        metavar="GROUP",
        help="Impersonate this group of users. You can repeat this flag.",
    ),
    option(
        "--request-timeout",
        metavar="DURATION",
        help="How long to wait for each request. 0 waits forever.  [default: 5s]",
    ),
)


def examples(*commands: str) -> str:
    """The end of a command's help. `\\b` stops click from joining the lines."""
    return "\n\b\nExamples:\n" + "".join(f"  lease-identity {each}\n" for each in commands)
