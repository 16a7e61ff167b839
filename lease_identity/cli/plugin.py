"""`kubectl lease-identity`: the same commands, with `status` as the default."""

import click
from click.shell_completion import ShellComplete

PROGRAM = "kubectl lease-identity"

# cobra's directives, which end a list of completions.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


def with_default_command(words: list[str]) -> list[str]:
    if words and (words[0] in ("-h", "--help", "--version") or not words[0].startswith("-")):
        return words
    return ["status", *words]


def completions(cli: click.Command, words: list[str]) -> list[str]:
    """The lines that kubectl expects. The last word is the one being typed."""
    *before, typed = with_default_command(words or [""])
    items = ShellComplete(cli, {}, PROGRAM, "").get_completions(before, typed)
    if any(item.type == "file" for item in items):
        return [_OFFER_FILES]
    lines = [f"{item.value}\t{item.help}" if item.help else item.value for item in items]
    return [*lines, _OFFER_NO_FILES]
