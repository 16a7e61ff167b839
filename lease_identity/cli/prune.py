"""`lease-identity prune`."""

import contextlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import run_tool
from lease_identity.hold.settings import GroupSettings
from lease_identity.kube.settings import ClusterSettings, KubectlSettings
from lease_identity.lease.durations import format_duration
from lease_identity.lease.naming import SYSTEM_NAMESPACES, is_object_name
from lease_identity.runtime.settings import SettingError, switch
from lease_identity.runtime.text import plural, quoted, some_of
from lease_identity.status.terminal import warn, write
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.settings import scope_of_group

if TYPE_CHECKING:
    from lease_identity.collect.prune import Candidate, Pruner
    from lease_identity.kube.cluster import Cluster
    from lease_identity.view.rules.snapshot import Current

_KEPT = 1
_KINDS = ("", "lease", "leases", "lease.coordination.k8s.io", "leases.coordination.k8s.io")
_OUTCOMES = {
    "deleted": "deleted",
    "deleting": "will be removed when no finalizer is left",
    "gone": "was already gone",
}

_EPILOG = """\b
Exit status:
  0   Every chosen Lease is deleted, or there was none.
  1   A Lease changed meanwhile, or a NAME was kept or is not in the group.
  2   A setting is wrong, or the namespace does not exist.
  3   A request to the API failed.
"""


class PruneSettings(ClusterSettings, GroupSettings, KubectlSettings):
    dry_run: bool = switch("Only print what would be deleted.")


@options.command(
    PruneSettings,
    short_help="Delete the Leases of members that are gone.",
    epilog=_EPILOG
    + options.examples(
        "prune -n shop --group checkout --dry-run",
        "prune -n shop --group checkout checkout-5f0c1d0e-8f6b-4c59-9d0a-2b1c7e3a4f66",
    ),
)
@click.argument("names", metavar="[NAME]...", nargs=-1)
def prune(names: tuple[str, ...], **flags: Any) -> int:
    """Delete the ended and expired Leases of a group. It never deletes a live Lease.

    With NAMEs, delete only those Leases, even if they are only stale. Unless a member has ended,
    its Lease is first watched, in case its holder is still running: for 2 of its intervals, or
    for as long as a collector would if its interval is not known.
    """
    settings = PruneSettings.where_set(**flags)
    scope = scope_of_group(settings)
    wanted = [*dict.fromkeys(_read_name(name, scope.namespace) for name in names)]
    if scope.namespace in SYSTEM_NAMESPACES:
        problem = f"Kubernetes acts on the Leases in {scope.namespace}, so they are never deleted"
        raise SettingError("namespace", problem)
    return run_tool(flags, "prune", lambda cluster: _prune(cluster, scope, settings, wanted))


def _read_name(text: str, namespace: str) -> str:
    """Also as `-o name` prints it, in kubectl and in `status -A`."""
    prefix, _, name = text.strip().rpartition("/")
    if prefix.lower() not in (*_KINDS, namespace) or not is_object_name(name):
        problem = f"{quoted(text)} is not a valid name for a Lease in the namespace {namespace}"
        raise click.UsageError(f"NAME: {problem}")
    return name


async def _prune(
    cluster: "Cluster", scope: Scope, settings: PruneSettings, names: list[str]
) -> int:
    from lease_identity.collect.prune import Pruner

    pruner = Pruner(cluster, scope, settings.request_timeout)
    try:
        candidates = pruner.choose(group := await pruner.read(), names)
        if not group.leases:
            await _explain_empty_group(cluster, scope)
        refused = _explain_choice(scope.main_group, group, candidates, names)
        chosen = [each for each in candidates if not each.why_kept]
        if settings.dry_run:
            write(*(f"{each.lease.name} ({each.why}) would be deleted" for each in chosen))
        elif not await _delete(pruner, chosen):
            return _KEPT
        return _KEPT if refused else 0
    finally:
        await pruner.close()


async def _explain_empty_group(cluster: "Cluster", scope: Scope) -> None:
    """A group may well be empty. But a script must not pass with a mistyped namespace."""
    from lease_identity.kube.errors import ApiError
    from lease_identity.view.hints import NamespaceState, namespace_state, why_empty

    why = await why_empty(cluster, scope)
    with contextlib.suppress(ApiError):  # The LIST has succeeded, and there is nothing to delete.
        if await namespace_state(cluster, scope.namespace) is NamespaceState.MISSING:
            raise SettingError("namespace", why)
    warn(f"warning: {why}")


def _explain_choice(
    key: GroupKey, group: "Current", chosen: list["Candidate"], names: Collection[str]
) -> bool:
    """Return whether a name was refused."""
    from lease_identity.view.rules.state import State

    taken = {each.lease.name for each in chosen}
    states = {each.lease.name: each.state(group.as_of) for each in group.by_name()}
    for each in (kept := [each for each in chosen if each.why_kept]):
        warn(f"{'error' if names else 'warning'}: {each.lease.name} is kept: {each.why_kept}")
    refused = [name for name in names if name not in taken]
    for name in refused:
        if name in states:
            warn(f"error: {name} is live, so it is kept")
        else:
            warn(f"error: the group {key} has no Lease {name}; check --group and --namespace")
    if not names:
        left = [n for n, state in states.items() if state is not State.LIVE and n not in taken]
        if not chosen:
            warn(f"the group {key} has no ended or expired Leases")
        if left:
            warn(f"kept, because they may come back: {some_of(left)}; to delete one, name it")
    return bool(refused or (names and kept))


async def _delete(pruner: "Pruner", chosen: list["Candidate"]) -> bool:
    """Return whether none of them was kept."""
    if silences := [each.silence for each in chosen if each.silence]:
        leases, seconds = plural(len(silences), "Lease"), format_duration(max(silences))
        warn(f"watching {leases} for {seconds}, in case a holder is still running")
    complete = True
    async with contextlib.aclosing(pruner.delete(chosen)) as results:
        async for candidate, result in results:
            if result in _OUTCOMES:
                write(f"{candidate.lease.name} ({candidate.why}) {_OUTCOMES[result]}")
            else:
                warn(f"error: {candidate.lease.name} was renewed or changed, so it is kept")
                complete = False
    return complete
