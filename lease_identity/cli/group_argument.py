"""The argument GROUP of `status` and `wait`."""

from typing import Any

import click

from lease_identity.cli import options
from lease_identity.core.errors import SettingError
from lease_identity.core.settings import check_group
from lease_identity.core.text import quoted


def read_group_argument(name: str | None, flags: options.Flags) -> dict[str, Any]:
    """The flags that it stands for. It may also be NAMESPACE/GROUP, as `status -A` prints it."""
    if name is None:
        return {}
    namespace, slash, group = name.rpartition("/")
    try:
        check_group("group", group)
    except SettingError as error:
        raise click.UsageError(f"GROUP: {error.problem}") from None
    given: dict[str, Any] = {"group": group} | ({"namespace": namespace} if slash else {})
    for keyword, value in given.items():
        if options.was_typed(keyword) and flags[keyword] != value:
            raise SettingError(keyword, f"it differs from the argument {quoted(name)}; remove one")
    wider = ["all_groups", "all_namespaces"] if slash else ["all_groups"]
    if any(flags.get(keyword) and options.was_typed(keyword) for keyword in wider):
        raise click.UsageError(f"{quoted(name)} is one group; remove it, or --all-groups and -A")
    return given | dict.fromkeys(wider, False)
