"""Prints a series of readings: the first in full, and then only the changes."""

import json
import re
import shutil
from typing import Any

import yaml

from lease_identity.runtime.text import some_of
from lease_identity.status.documents import group_document, member_document
from lease_identity.status.keys import keys_of
from lease_identity.status.readings import GroupReading, Reading
from lease_identity.status.tables import Layout
from lease_identity.status.terminal import is_terminal, wants_colour, warn, write
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.snapshot import diff, explain_not_current


# The pure Python dumper takes many seconds for a large group.
class _Dumper(yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper):  # type: ignore[misc]
    """It also quotes text that only other YAML readers take for a number or a boolean."""


_NOT_TEXT = re.compile(r"([-+]?[0-9._]+([eE][-+]?[0-9]+)?|0o[0-7]+|[yYnN])$")
_Dumper.add_implicit_resolver("!not-text", _NOT_TEXT, None)


def warnings_of(reading: Reading) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for group in reading.groups:
        if group.not_current:
            by_reason.setdefault(group.not_current, []).append(str(group.key))
    unknown = [f"cannot count {some_of(names)}: {reason}" for reason, names in by_reason.items()]
    return [*reading.warnings, *unknown]


class Printer:
    def __init__(self, scope: Scope, output: str, layout: Layout, *, watch: bool) -> None:
        self._scope = scope
        self._output = output
        self._layout = layout
        self._watch = watch
        self._table = layout.new_table(colour=wants_colour())
        self._last: Reading | None = None
        self._missing: set[tuple[GroupKey, str]] = set()  # Kept while the pods are not known.

    def show(self, reading: Reading) -> None:
        last, self._last = self._last, reading
        already_shown = warnings_of(last) if last else []
        for warning in warnings_of(reading):
            if warning not in already_shown:
                warn(f"warning: {warning}")
        if last and reading == last and self._keys(reading) == self._keys(last):
            return
        tabular = self._output in ("table", "wide")
        if reading.not_current:
            say = write if tabular and self._layout.headers else warn
            say(explain_not_current(reading.not_current))
            return
        if reading.why_empty:
            warn(reading.why_empty)
        if self._output in ("json", "yaml"):
            self._show_document(reading)
            return
        # A reading that is not current has no groups, so everything is printed again after it.
        before = self._layout.subjects(last) if last else {}
        after = self._layout.subjects(reading)
        changed, gone = diff(before, after, self._same)
        if tabular:
            self._show_rows([*map(after.get, changed)], [*map(before.get, gone)], first=not before)
            self._show_missing(last, reading)
            write(*self._layout.footer(reading))
        else:
            write(*sorted(changed + gone))

    def _keys(self, reading: Reading) -> list[str | None]:
        layout = self._layout
        return [*map(keys_of, layout.subjects(reading).values())] if layout.wide else []

    def _same(self, before: object, after: object) -> bool:
        if self._layout.of_groups:
            return self._table.row(before) == self._table.row(after)
        return before == after and (not self._layout.wide or keys_of(before) == keys_of(after))

    def _show_rows(self, changed: list[Any], gone: list[Any], *, first: bool) -> None:
        table = self._table
        new_columns = table.add_columns_for(changed)
        rows = [*map(table.row, changed), *map(table.gone_row, gone)]
        room = shutil.get_terminal_size().columns if is_terminal() else None
        write(*table.lines(rows, room, header=self._layout.headers, again=first or new_columns))

    def _show_missing(self, last: Reading | None, reading: Reading) -> None:
        before, after = self._layout.missing(last) if last else {}, self._layout.missing(reading)
        write(*(line for each, line in after.items() if each not in before))
        unknown = {group.key for group in reading.groups if group.roll.missing is None}
        known = {group.key for group in reading.groups} - unknown
        earlier, self._missing = self._missing, {(key, each.pod) for key, each in after}
        for key, pod in sorted(earlier - self._missing):
            if key in unknown:
                self._missing.add((key, pod))
            elif key in known:
                in_group = f" in {key}" if self._scope.all_groups else ""
                write(f"no longer missing: {pod}{in_group}")

    def _show_document(self, reading: Reading) -> None:
        groups = [self._document(group) for group in reading.groups]
        document = {"groups": groups} if self._scope.all_groups else groups[0]
        if self._output == "json":
            write(json.dumps(document, indent=None if self._watch else 2))
            return
        plain = json.loads(json.dumps(document))  # Without enums, tuples and shared objects.
        text = yaml.dump(plain, Dumper=_Dumper, sort_keys=False, explicit_start=self._watch)
        write(text.removesuffix("\n"))

    def _document(self, group: GroupReading) -> dict[str, Any]:
        states = (member.state for member in group.members)
        document = group_document(
            self._scope,
            group.key,
            group.expected,
            states,
            group.roll.missing,
            group.requirements,
            group.not_current,
        )
        if not group.not_current:
            document["members"] = [*map(member_document, self._layout.shown(group))]
        return document
