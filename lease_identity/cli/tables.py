"""Members in plain columns, like kubectl. rich's Table takes many seconds for 10,000 rows."""

import unicodedata
from collections.abc import Iterable, Sequence

import click

from lease_identity.cli.columns import (
    COLUMNS,
    EXPIRES,
    HOSTNAME,
    NAME,
    POD,
    RENEWED,
    STATE,
    VERSION,
    Column,
)
from lease_identity.cli.terminal import encodable
from lease_identity.core.member import Member, count_states, summarize
from lease_identity.core.state import State
from lease_identity.core.text import printable

Row = dict[Column, str]

_GAP = "   "
_NONE = "<none>"
_NARROWEST_CUT = 20
_SHORTENED = (NAME, HOSTNAME, POD)  # In this order.
_DROPPED = (EXPIRES, HOSTNAME, VERSION, RENEWED)
_COLOURS = {"live": "green", "stale": "yellow", "expired": "red", "invalid": "magenta"}


class Table:
    """Columns never shrink or go, so that new rows line up with the rows already printed."""

    def __init__(self, *, wide: bool = False, colour: bool = False) -> None:
        self._possible = [column for column in COLUMNS if wide or not column.wide]
        self._columns = [column for column in self._possible if not column.optional]
        self._wide = wide
        self._colour = colour
        self._widths = {column: len(column.title) for column in self._possible}
        self._widths[STATE] = max(map(len, State))

    @property
    def header(self) -> Row:
        return {column: column.title for column in self._columns}

    def add_columns_for(self, members: Sequence[Member]) -> bool:
        """Add the optional columns that these members need. Return whether there were any."""
        before = self._columns
        self._columns = [
            column
            for column in self._possible
            if column in before or any(map(column.text, members))
        ]
        return self._columns != before

    def row(self, member: Member) -> Row:
        return {each: _cell(each.text(member) or "", each.longest) for each in self._columns}

    def gone_row(self, member: Member) -> Row:
        kept = {column: cell for column, cell in self.row(member).items() if column in _SHORTENED}
        return dict.fromkeys(self._columns, "-") | kept | {STATE: "gone"}

    def lines(
        self, rows: Sequence[Row], room: int | None = None, *, cropped: bool = False
    ) -> list[str]:
        """Shorten names to fit in `room`. If lines are `cropped`, drop columns to show a reason."""
        for column in self._columns if rows else ():
            self._widths[column] = max(self._widths[column], *(_width(row[column]) for row in rows))
        columns = self._columns
        widths = self._fitted(columns, room)
        if cropped and not self._wide and any(column.optional for column in columns):
            for dropped in _DROPPED:
                if room and _length(widths) > room:
                    columns = [column for column in columns if column != dropped]
                    widths = self._fitted(columns, room)
        return [self._line(row, widths) for row in rows]

    def _fitted(self, columns: Sequence[Column], room: int | None) -> dict[Column, int]:
        widths = {column: self._widths[column] for column in columns}
        for column in filter(widths.__contains__, _SHORTENED) if room else ():
            # The columns of `-o wide` never fit, so make room only for those before them.
            fitting = (
                dict([*widths.items()][: columns.index(EXPIRES) + 1]) if self._wide else widths
            )
            excess = _length(fitting) - (room or 0)
            widths[column] -= max(0, min(excess, widths[column] - _NARROWEST_CUT))
        return widths

    def _line(self, row: Row, widths: dict[Column, int]) -> str:
        cells = {column: _fit(row[column], width) for column, width in widths.items()}
        if self._colour and row[STATE] in _COLOURS:
            cells[STATE] = click.style(cells[STATE], fg=_COLOURS[row[STATE]])
        return _GAP.join(cells.values()).rstrip()


def by_hostname(members: Iterable[Member]) -> list[Member]:
    """Names are random, so sort by hostname to show a host's old Lease next to its new one."""
    return sorted(members, key=lambda member: (member.hostname, member.name))


def summary(members: Iterable[Member], expected: int | None) -> str:
    counts = summarize(count_states(member.state for member in members))
    return counts if expected is None else f"{counts} (expected {expected})"


def _length(widths: dict[Column, int]) -> int:
    return sum(widths.values()) + len(_GAP) * (len(widths) - 1)


def _cell(text: str, limit: int) -> str:
    """One word that the output can encode, so that a Lease cannot add or move a column."""
    return printable(encodable(text.replace(" ", r"\x20")), limit) or _NONE


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _fit(text: str, width: int) -> str:
    # Cut in the middle: names differ at their end, and hostnames at either end.
    kept = width - 3
    cut = text
    while _width(cut) > width:
        cut = f"{text[: kept - kept // 3]}...{text[len(text) - kept // 3 :]}"
        kept -= 1
    return cut + " " * (width - _width(cut))
