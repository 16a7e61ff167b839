"""The manual's tables of flags and of chart values. `make manual` writes them.

A flag is described by its setting, and a chart value by its `# --` comment in values.yaml.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import click
import yaml

from lease_identity.cli.main import cli

ROOT = Path(__file__).parents[2]
VALUES, SCHEMA = ROOT / "manifests/chart/values.yaml", ROOT / "manifests/chart/values.schema.json"
START, END = "<!-- `make manual` writes this part. -->\n", "<!-- End of that part. -->\n"
LONGEST_DEFAULT = 70

# A key, which may be in a comment, with the lines that describe it.
_KEY = re.compile(
    r"^(?P<meaning>(?: *# -- .*\n)*)(?P<indent> *)(?P<comment># )?(?P<key>[\w.]+):(?P<default>.*)",
    re.MULTILINE,
)


def _table(*rows: Iterable[str]) -> str:
    header, *lines = (
        "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in rows
    )
    return "".join([header, re.sub(r"[^|\n]+", "---", header), *lines])


def _flag_cells(flag: click.Option) -> tuple[str, str, str]:
    meaning, _, default = (flag.help or "").partition("  [default: ")
    first, *others = sorted(flag.opts + flag.secondary_opts, key=lambda name: name[1] != "-")
    value = "|".join(flag.type.choices) if isinstance(flag.type, click.Choice) else flag.metavar
    names = [f"{first} {value}" if value else first, *others]
    default = default.removesuffix("]")
    default = f"`{default}`" if default and " " not in default else default
    return ", ".join(f"`{name}`" for name in names), default, meaning


def flag_table() -> str:
    """In alphabetical order. A flag has a second row if it differs between commands."""
    commands_of = defaultdict(list)
    for name, command in cli.commands.items():
        for flag in command.params:
            if isinstance(flag, click.Option):
                commands_of[_flag_cells(flag)].append(name)
    rows = [
        (names, ", ".join(commands), default, meaning)
        for (names, default, meaning), commands in commands_of.items()
    ]
    rows.sort(key=lambda row: row[0].split("`")[1].split()[0])
    return _table(("Flag", "Commands", "Default", "Meaning"), *rows)


def _allowed_values(schema: dict[str, Any], node: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, each in node["properties"].items():
        if each.get("$ref") == "#/definitions/switch":  # Any other definition is one value.
            each = schema["definitions"]["switch"]
        if "properties" in each:
            yield from _allowed_values(schema, each, f"{prefix}{key}.")
        else:
            yield prefix + key


def _default_cell(value: object) -> str:
    if value in (None, "", [], {}):
        return ""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False).strip()[1:-1]
    return f"`{text}`" if len(text) <= LONGEST_DEFAULT else "see `values.yaml`"


def _value_rows(section: str) -> Iterator[tuple[str, str, str]]:
    defaults = yaml.safe_load(section)
    path: list[str] = []
    for found in _KEY.finditer(section):
        path[len(found["indent"]) // 2 :] = [found["key"]]
        if meaning := " ".join(re.findall(r"# -- (.*)", found["meaning"])):
            if found["comment"]:
                default = yaml.safe_load(found["default"])
            else:
                default = reduce(getitem, path, defaults)
            yield f"`{'.'.join(path)}`", _default_cell(default), meaning


def value_tables(values: str, schema: dict[str, Any]) -> str:
    _, *parts = re.split(r"(?m)^## (.*)", values)
    sections = {
        title: list(_value_rows(text)) for title, text in zip(parts[::2], parts[1::2], strict=True)
    }
    described = {name.strip("`") for rows in sections.values() for name, _, _ in rows}
    allowed = set(_allowed_values(schema, schema, ""))
    if names := allowed - described:
        raise ValueError(f"values.yaml has no `# --` comment for {', '.join(sorted(names))}")
    if names := described - allowed:
        raise ValueError(f"values.schema.json does not have {', '.join(sorted(names))}")
    return "\n".join(
        f"### {title}\n\n" + _table(("Value", "Default", "Meaning"), *rows)
        for title, rows in sections.items()
    )


def pages() -> dict[Path, str]:
    """What each page should contain."""
    tables = {
        ROOT / "docs/configuration.md": flag_table(),
        ROOT / "docs/chart.md": value_tables(VALUES.read_text(), json.loads(SCHEMA.read_text())),
    }
    texts = {}
    for page, table in tables.items():
        before, rest = page.read_text(encoding="utf-8").split(START)
        texts[page] = "\n".join([before + START, table, END + rest.split(END)[1]])
    return texts


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
