"""Prints a series of readings: the first in full, and then only the changes."""

import json
import shutil
from typing import Any

from lease_identity.cli.tables import Table, by_hostname, summary
from lease_identity.cli.terminal import is_terminal, wants_colour, warn, write
from lease_identity.core.documents import group_document, member_document
from lease_identity.core.member import Member
from lease_identity.core.scope import Scope
from lease_identity.watch.readings import Reading


def not_current(reason: str) -> str:
    return f"the view is not current: {reason}"


class Printer:
    def __init__(self, scope: Scope, output: str, expected: int | None, *, watch: bool) -> None:
        self._scope = scope
        self._output = output
        self._expected = expected
        self._watch = watch
        self._table = Table(wide=output == "wide", colour=wants_colour())
        self._last: Reading | None = None

    def show(self, reading: Reading) -> None:
        last, self._last = self._last, reading
        if reading.why_late and not (last and last.why_late):
            warn(reading.why_late)
        if reading == last:
            return
        tabular = self._output in ("table", "wide")
        if reading.not_current:
            (write if tabular else warn)(not_current(reading.not_current))
            return
        if reading.why_empty:
            warn(reading.why_empty)
        # A reading that is not current has no members, so everything is printed again after it.
        before = last.members if last else []
        if self._output == "json":
            write(json.dumps(self._document(reading.members), indent=None if self._watch else 2))
        elif tabular:
            self._show_rows(before, reading.members)
        else:
            changed, gone = _differences(before, reading.members)
            write(*sorted(member.name for member in changed + gone))

    def _show_rows(self, before: list[Member], members: list[Member]) -> None:
        changed, gone = _differences(before, members)
        new_columns = self._table.add_columns_for(changed)
        rows = [*map(self._table.row, changed), *map(self._table.gone_row, gone)]
        if rows and (new_columns or not before):
            rows.insert(0, self._table.header)
        fitted = self._output == "table" and is_terminal()
        lines = self._table.lines(rows, shutil.get_terminal_size().columns if fitted else None)
        write(*lines, summary(members, self._expected))

    def _document(self, members: list[Member]) -> dict[str, Any]:
        scope, states = self._scope, (member.state for member in members)
        document = group_document(scope.namespace, scope.description, self._expected, states)
        return document | {"members": [member_document(member) for member in members]}


def _differences(before: list[Member], after: list[Member]) -> tuple[list[Member], list[Member]]:
    """The members that are new or changed, and those that are gone."""
    old = {member.name: member for member in before}
    changed = [member for member in after if old.pop(member.name, None) != member]
    return by_hostname(changed), by_hostname(old.values())
