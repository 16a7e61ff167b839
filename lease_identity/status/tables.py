"""Rows in plain columns, like kubectl. rich's Table takes many seconds for 10,000 rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import click

from lease_identity.runtime.text import plural, printable, some_of
from lease_identity.status.columns import (
    COLUMNS,
    GROUP,
    GROUP_COLUMNS,
    NAMESPACE,
    OK,
    STATE,
    STATUS,
    Column,
    verdict,
)
from lease_identity.status.readings import GroupReading, Reading
from lease_identity.status.terminal import encodable
from lease_identity.view.rules.member import Member, summarize_members
from lease_identity.view.rules.state import State

Row = dict[Column, str]

_GAP, _NARROW_GAP = 3, 2
_NONE = "<none>"
_COLOURS = {
    "live": "green",
    "stale": "yellow",
    "expired": "red",
    "invalid": "magenta",
    "ok": "green",
    "too-many": "yellow",
    "missing": "red",
    "down": "red",
    "unknown": "magenta",
}


class Table:
    """Columns never shrink, so that new rows line up with the rows already printed."""

    def __init__(
        self,
        columns: Sequence[Column],
        verdict: Column,
        *,
        wide: bool = False,
        colour: bool = False,
    ) -> None:
        """`verdict` is the column that gets the colour."""
        self._possible = [column for column in columns if wide or not column.wide]
        self._columns = [column for column in self._possible if not column.optional]
        self._verdict = verdict
        self._wide = wide
        self._colour = colour
        self._widths = {column: len(column.title) for column in self._possible}
        self._widths[STATE] = max(map(len, State))
        self._shown: list[Column] = []

    def add_columns_for(self, subjects: Sequence[Any]) -> bool:
        """Add the optional columns that these need. Return whether there were any."""
        before = self._columns
        self._columns = [
            column
            for column in self._possible
            if column in before or any(map(column.text, subjects))
        ]
        return self._columns != before

    def row(self, subject: object) -> Row:
        return {each: _cell(each.text(subject) or "", each.longest) for each in self._columns}

    def gone_row(self, subject: object) -> Row:
        row = {each: cell if each.identifies else "-" for each, cell in self.row(subject).items()}
        return row | {self._verdict: "gone"}

    def lines(
        self,
        rows: Sequence[Row],
        room: int | None = None,
        *,
        header: bool = True,
        again: bool = True,
    ) -> list[str]:
        """To fit in `room`, drop columns. A shortened name could not be pasted.

        Without `again`, the header is printed only if the columns have changed.
        """
        if not rows:
            return []
        for column in self._columns:
            self._widths[column] = max(self._widths[column], *(_width(row[column]) for row in rows))
        before, self._shown = self._shown, self._fitting(room)
        gap = _GAP if self._wide or self._fits(self._shown, _GAP, room) else _NARROW_GAP
        if header and (again or self._shown != before):
            rows = [{column: column.title for column in self._columns}, *rows]
        return [self._line(row, " " * gap) for row in rows]

    def _fitting(self, room: int | None) -> list[Column]:
        kept: list[Column] = []
        for column in sorted(self._columns, key=lambda column: column.rank):
            if self._wide or column.rank == 0 or self._fits([*kept, column], _NARROW_GAP, room):
                kept.append(column)
        return [column for column in self._columns if column in kept]

    def _fits(self, columns: Sequence[Column], gap: int, room: int | None) -> bool:
        return room is None or sum(self._widths[each] + gap for each in columns) - gap <= room

    def _line(self, row: Row, gap: str) -> str:
        cells = {each: row[each] for each in self._shown}
        if self._colour and (colour := _COLOURS.get(row[self._verdict])):
            cells[self._verdict] = click.style(row[self._verdict], fg=colour)
        return gap.join(
            cell + " " * (self._widths[each] - _width(row[each])) for each, cell in cells.items()
        ).rstrip()


def _cell(text: str, limit: int) -> str:
    """One word that the output can encode, so that a Lease cannot add or move a column."""
    return printable(encodable(text.replace(" ", r"\x20")), limit) or _NONE


@dataclass(frozen=True, kw_only=True)
class Layout:
    all_groups: bool = False
    states: Collection[State] = ()  # Only these members are shown. Empty means all.
    wide: bool = False
    headers: bool = True

    @property
    def of_groups(self) -> bool:
        return self.all_groups and not self.states

    def new_table(self, *, colour: bool) -> Table:
        if self.of_groups:
            return Table(GROUP_COLUMNS, STATUS, wide=self.wide, colour=colour)
        columns = (NAMESPACE, GROUP, *COLUMNS) if self.all_groups else COLUMNS
        return Table(columns, STATE, wide=self.wide, colour=colour)

    def shown(self, group: GroupReading) -> list[Member]:
        return [each for each in group.members if not self.states or each.state in self.states]

    def subjects(self, reading: Reading) -> dict[str, Any]:
        """The group or the member of each row, by the name that `-o name` prints."""
        if self.of_groups:
            return {str(group.key): group for group in reading.groups}
        # Names are random, so sort by hostname to show a host's old Lease next to its new one.
        return {
            f"{member.namespace}/{member.name}" if self.all_groups else member.name: member
            for group in reading.groups
            for member in sorted(self.shown(group), key=lambda each: (each.hostname, each.name))
        }

    def is_fine(self, subject: GroupReading | Member) -> bool:
        return (
            subject.state is State.LIVE if isinstance(subject, Member) else verdict(subject) == OK
        )

    def footer(self, reading: Reading) -> list[str]:
        if not self.headers:
            return []
        counts = summarize_members(reading.members)
        if not self.all_groups:
            expected = reading.groups[0].expected
            return [counts if expected is None else f"{counts} (expected {expected})"]
        line = plural(len(reading.groups), "group")
        if not any(group.not_current for group in reading.groups):
            line += f": {counts}"
        trouble = [str(group.key) for group in reading.groups if verdict(group) not in _NO_TROUBLE]
        return [line, f"{len(trouble):,} in trouble: {some_of(trouble)}"] if trouble else [line]


_NO_TROUBLE = (OK, "unknown")


def _width(text: str) -> int:
    if text.isascii():  # Loading rich would delay every `status`.
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
