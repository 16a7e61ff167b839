"""The tables of flags in the manual. `make manual` writes them from the declared settings."""

from collections import defaultdict
from pathlib import Path

import click

from lease_identity.cli.main import cli

MANUAL = Path(__file__).parents[2] / "docs/configuration.md"
START, END = "<!-- `make manual` writes these tables. -->\n", "<!-- End of the tables. -->\n"


def _row(flag: click.Option) -> str:
    meaning, _, default = flag.help.partition("  [default: ")
    names = ", ".join(f"`{name}`" for name in flag.opts + flag.secondary_opts)
    value = "|".join(flag.type.choices) if isinstance(flag.type, click.Choice) else flag.metavar
    names = f"{names[:-1]} {value}`" if value else names
    default = default.removesuffix("]")
    default = f"`{default}`" if default and " " not in default else default
    return "| " + " | ".join(each.replace("|", "\\|") for each in (names, default, meaning)) + " |"


def with_tables(manual: str) -> str:
    commands_of, rows_for = defaultdict(list), defaultdict(list)
    for name, command in cli.commands.items():
        for flag in command.params:
            if isinstance(flag, click.Option):
                commands_of[_row(flag)].append(f"`{name}`")
    for row, commands in commands_of.items():
        rows_for[", ".join(commands)].append(row)
    tables = [
        "\n".join([f"### {commands}\n", "| Flag | Default | Meaning |", "|---|---|---|", *rows, ""])
        for commands, rows in rows_for.items()
    ]
    before, rest = manual.split(START)
    return "\n".join([before + START, *tables, END + rest.split(END)[1]])


if __name__ == "__main__":
    MANUAL.write_text(with_tables(MANUAL.read_text()))
