"""How `status`, `wait` and `prune` reach the API, and how they end if they cannot."""

import dataclasses
from typing import TYPE_CHECKING

from lease_identity.cli.keywords import Flags
from lease_identity.runtime.settings import to_seconds
from lease_identity.status.terminal import warn

if TYPE_CHECKING:
    from lease_identity.kube.cluster import Cluster

NOT_KNOWN = 3  # The exit status.
_FOREVER = 2.0**31


def connect(flags: Flags) -> tuple["Cluster", float]:
    """For a command with `kubectl_options`: its cluster, and the deadline of a request."""
    from lease_identity.kube.cluster import load_cluster
    from lease_identity.kube.overrides import Overrides
    from lease_identity.view.listing import DEADLINE

    deadline = DEADLINE
    if (text := flags["request_timeout"]) is not None:
        deadline = min(to_seconds("request_timeout", text) or _FOREVER, _FOREVER)
    overrides = Overrides(**{each.name: flags[each.name] for each in dataclasses.fields(Overrides)})
    return load_cluster(flags["kubeconfig"], flags["context"], overrides), deadline


def give_up(work: str, server: str, error: Exception) -> int:
    """Report the error, and return the exit status. A request that hangs cannot delay the exit."""
    from lease_identity.runtime.process import exit_within

    warn(f"error: cannot {work} at {server}: {error}")
    exit_within(1, NOT_KNOWN)
    return NOT_KNOWN
