"""From what was typed, or set in variables, to the keywords that the library takes."""

from collections.abc import Collection, Mapping
from typing import Any

import click

from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.runtime.settings import SettingError, check_group, read_data, read_labels
from lease_identity.runtime.text import quoted

Flags = Mapping[str, Any]

_NARROWER = {
    "all_groups": {"group", "selector", "apiservers"},
    "all_namespaces": {"namespace", "all_groups", "selector", "apiservers"},
}


def was_typed(keyword: str) -> bool:
    source = click.get_current_context().get_parameter_source(keyword)
    return source is click.core.ParameterSource.COMMANDLINE


def holder_keywords(flags: Flags) -> Flags:
    """The flags of a holder, converted to the library's keywords."""
    defaults = {"namespace": DEFAULT_NAMESPACE, "group": DEFAULT_GROUP}
    unset = {key: default for key, default in defaults.items() if flags[key] is None}
    pairs = {"labels": read_labels(flags["labels"]), "data": read_data(flags["data"])}
    return {**flags, **unset, **pairs}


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
        check_group("group", group)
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
