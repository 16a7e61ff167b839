"""`kubectl lease-identity`: the same commands, with `status` as the default."""

import click
from click.shell_completion import ShellComplete

from lease_identity.cli.words import as_click_expects

PROGRAM = "kubectl lease-identity"
DEFAULT_COMMAND = "status"

# cobra's directives, which end a list of completions.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


def completions(cli: click.Group, words: list[str]) -> list[str]:
    """The lines that kubectl expects. The last word is the one being typed."""
    *before, typed = words or [""]
    if before or typed.startswith("-"):
        before = as_click_expects(cli, before, DEFAULT_COMMAND)
    items = ShellComplete(cli, {}, PROGRAM, "").get_completions(before, typed)
    if any(item.type == "file" for item in items):
        return [_OFFER_FILES]
    lines = [f"{item.value}\t{item.help}" if item.help else item.value for item in items]
    return [*lines, _OFFER_NO_FILES]
