"""Members in plain columns, like kubectl. rich's Table takes many seconds for 10,000 rows."""

import unicodedata
from collections.abc import Iterable, Sequence

import click

from lease_identity.cli.terminal import encodable
from lease_identity.core.durations import format_age, format_duration
from lease_identity.core.member import Member, count_states, summarize
from lease_identity.core.state import State
from lease_identity.core.text import printable

Row = list[str]

NAME, HOSTNAME, STATE = 0, 1, 2
_HEADER = ["NAME", "HOSTNAME", "STATE", "RENEWED", "EXPIRES"]
_WIDE_HEADER = [*_HEADER, "DURATION", "CLOCK", "HOLDER", "LABELS"]
_GAP = "   "
_NONE = "<none>"
_NARROWEST_CUT = 20
_COLOURS = {"live": "green", "stale": "yellow", "expired": "red", "invalid": "magenta"}


class Table:
    """Columns never shrink, so that new rows line up with the rows already printed."""

    def __init__(self, *, wide: bool = False, colour: bool = False) -> None:
        self.header = _WIDE_HEADER if wide else _HEADER
        self._wide = wide
        self._colour = colour
        self._widths = [len(title) for title in self.header]
        self._widths[STATE] = max(map(len, State))

    def row(self, member: Member) -> Row:
        age, left = member.age_seconds, member.expires_in_seconds
        cells = [
            member.name,
            _cell(member.hostname, 64),
            str(member.state),
            _NONE if age is None else format_age(age),
            _NONE if left is None else ("-" if left <= -1 else "") + format_age(abs(left)),
        ]
        if self._wide:
            duration = member.lease_duration_seconds
            labels = ",".join(f"{key}={value}" for key, value in sorted(member.labels.items()))
            cells += [
                _NONE if duration is None else format_duration(duration),
                _offset(member.clock_offset_seconds),
                _cell(member.holder, 100),
                _cell(labels, 200),
            ]
        return cells

    def lines(self, rows: Sequence[Row], room: int | None = None) -> list[str]:
        """Shorten names, and then hostnames, so that the first five columns fit in `room`."""
        for column, cells in enumerate(zip(*rows, strict=True)):
            self._widths[column] = max(self._widths[column], *map(_width, cells))
        widths = list(self._widths)
        for column in (NAME, HOSTNAME) if room else ():
            excess = sum(widths[: len(_HEADER)]) + len(_GAP) * (len(_HEADER) - 1) - (room or 0)
            widths[column] -= max(0, min(excess, widths[column] - _NARROWEST_CUT))
        return [self._line(row, widths) for row in rows]

    def _line(self, row: Row, widths: Sequence[int]) -> str:
        cells = [_fit(cell, width) for cell, width in zip(row, widths, strict=True)]
        if self._colour and row[STATE] in _COLOURS:
            cells[STATE] = click.style(cells[STATE], fg=_COLOURS[row[STATE]])
        return _GAP.join(cells).rstrip()


def by_hostname(members: Iterable[Member]) -> list[Member]:
    """Names are random, so sort by hostname to show a host's old Lease next to its new one."""
    return sorted(members, key=lambda member: (member.hostname, member.name))


def summary(members: Iterable[Member], expected: int | None) -> str:
    counts = summarize(count_states(member.state for member in members))
    return counts if expected is None else f"{counts} (expected {expected})"


def _offset(seconds: float | None) -> str:
    if seconds is None:
        return _NONE
    return ("+" if seconds > 0 else "-" if seconds < 0 else "") + format_age(abs(seconds))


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
