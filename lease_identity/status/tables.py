"""The tables of `status`: their columns, and rows in plain text like kubectl's.

rich's Table takes many seconds for 10,000 rows.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import click

from lease_identity.lease.durations import format_age, format_duration
from lease_identity.lease.requirements import NO_REQUIREMENTS
from lease_identity.pods.rules.missing import MissingPod, Reason
from lease_identity.runtime.text import plural, printable, some_of
from lease_identity.status.keys import keys_of
from lease_identity.status.readings import GroupReading, Reading
from lease_identity.status.terminal import encodable
from lease_identity.view.rules.member import Member, summarize_members
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.rules.state import State

UNKNOWN = "<unknown>"
OK = "ok"

_MOST_VALUES = 4


class Column(NamedTuple):
    title: str
    text: Callable[[Any], str | None]  # Of a member or a group. None or "" if it has no value.
    longest: int = 253
    wide: bool = False  # Only with `-o wide`.
    optional: bool = False  # Only if some row has a value.
    rank: int = 9  # In a narrow terminal, the lower ranks get room first. 0 is always shown.
    identifies: bool = False  # It says who the row is about, so a row that is gone still has it.


def _age(seconds: float | None) -> str | None:
    return None if seconds is None else format_age(seconds)


def _expires(member: Member) -> str | None:
    if (seconds := member.expires_in_seconds) is None:
        return None
    sign = "-" if seconds <= -1 else ""
    return sign + format_age(abs(seconds))


def _duration(member: Member) -> str | None:
    seconds = member.lease_duration_seconds
    return None if seconds is None else format_duration(seconds)


def _clock(member: Member) -> str | None:
    if (seconds := member.clock_offset_seconds) is None:
        return None
    if seconds == 0:
        return format_age(0)
    sign = "+" if seconds > 0 else "-"
    return sign + format_age(abs(seconds))


def _labels(member: Member) -> str:
    return ",".join(f"{key}={value}" for key, value in sorted(member.labels.items()))


def _pod(member: Member) -> str | None:
    return member.pod.seen_from(member.namespace) if member.pod else None


def _memory(member: Member) -> str | None:
    usage = (member.stats.linux or member.stats.windows) if member.stats else None
    if usage is None or usage.working_set_bytes is None:
        return None
    return f"{usage.working_set_bytes / 2**20:.0f}Mi"


NAMESPACE = Column("NAMESPACE", lambda member: member.namespace, rank=0, identifies=True)
GROUP = Column("GROUP", lambda member: member.group, rank=6, identifies=True)
STATE = Column("STATE", lambda member: str(member.state), rank=0)

# Scripts count the columns, so a new one goes at the end.
COLUMNS = (
    Column("NAME", lambda member: member.name, rank=0, identifies=True),
    Column("HOSTNAME", lambda member: member.hostname, 64, rank=3, identifies=True),
    STATE,
    Column("RENEWED", lambda member: _age(member.age_seconds), rank=4),
    Column("EXPIRES", _expires, rank=7),
    Column("DURATION", _duration, wide=True),
    Column("CLOCK", _clock, wide=True),
    Column("HOLDER", lambda member: member.holder, 100, wide=True),
    Column("LABELS", _labels, 200, wide=True),
    Column("POD", _pod, 320, optional=True, rank=2, identifies=True),
    Column("VERSION", lambda member: member.version, 40, optional=True, rank=5),
    Column("REASON", lambda member: member.reason, 40, optional=True, rank=1),
    Column("ADDRESS", lambda member: member.address, 260, wide=True),
    Column("JOINED", lambda member: _age(member.joined_seconds), wide=True),
    Column("RESTARTS", lambda member: str(member.lease_transitions), wide=True),
    Column("MEMORY", _memory, wide=True, optional=True),
    Column("UNMET", lambda member: ",".join(member.unmet or ()), 100, optional=True, rank=1),
    Column("KEYS", keys_of, wide=True, optional=True),
)


def verdict(group: GroupReading) -> str:
    """One word, so that a script can find it."""
    live, missing, stopped = group.roll
    if group.not_current:
        return "unknown"
    if any(each.state is State.LIVE for each in group.unmet):
        return "unmet"
    if group.expected is not None and live > group.expected.most:
        return "too-many"
    if live == 0 and (group.expected is None or group.expected.least > 0):
        return "stopped" if stopped and group.expected is None else "down"
    if group.is_outside_expected:
        return "missing"
    if any(each.stuck for each in missing or ()):
        return "stuck"
    return "unknown" if group.expected_unknown else OK


def _count(state: State) -> Callable[[GroupReading], str]:
    def text(group: GroupReading) -> str:
        count = sum(member.state is state for member in group.members)
        return UNKNOWN if group.not_current else str(count)

    return text


def _expected(group: GroupReading) -> str | None:
    return UNKNOWN if group.expected_unknown else group.expected and str(group.expected)


def _versions(group: GroupReading) -> str:
    versions = {member.version for member in group.members if not member.ended}
    return UNKNOWN if group.not_current else _listed(sorted(filter(None, versions)))


def _reasons(group: GroupReading) -> str:
    reasons = Counter(member.reason for member in group.members if member.reason)
    reasons.update(str(each.reason) for each in group.roll.missing or ())
    return _listed([reason for reason, _ in reasons.most_common()])


def _requirements(group: GroupReading) -> str:
    required = group.requirements or NO_REQUIREMENTS
    least = [f"{key}>={version}" for key, version in sorted(required.at_least.items())]
    lists = sorted(required.supports.items())
    return ",".join([*least, *(f"{key}={item}" for key, items in lists for item in items)])


def _listed(values: list[str]) -> str:
    more = [f"+{len(values) - _MOST_VALUES}"] if len(values) > _MOST_VALUES else []
    return ",".join(values[:_MOST_VALUES] + more)


STATUS = Column("STATUS", verdict, rank=0)

GROUP_COLUMNS: tuple[Column, ...] = (
    Column("NAMESPACE", lambda group: group.key.namespace, rank=0, identifies=True),
    Column("GROUP", lambda group: group.key.name, rank=0, identifies=True),
    Column("LIVE", _count(State.LIVE), rank=1),
    Column("STALE", _count(State.STALE), rank=3),
    Column("EXPECTED", _expected, rank=2),
    Column("VERSIONS", _versions, 100, rank=4),
    STATUS,
    Column("EXPIRED", _count(State.EXPIRED), wide=True),
    Column("INVALID", _count(State.INVALID), wide=True),
    Column("REASONS", _reasons, 100, wide=True),
    Column("REQUIREMENTS", _requirements, 200, wide=True, optional=True),
)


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
    "stuck": "yellow",
    "missing": "red",
    "down": "red",
    "unmet": "red",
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
        if isinstance(subject, Member):
            return subject.state is State.LIVE and not subject.unmet
        return verdict(subject) == OK

    def missing(self, reading: Reading) -> dict[tuple[GroupKey, MissingPod], str]:
        """A line for each missing pod."""
        return {
            (group.key, each): _missing_line(each, f" in {group.key}" if self.all_groups else "")
            for group in (reading.groups if self.headers else ())
            for each in group.roll.missing or ()
        }

    def footer(self, reading: Reading) -> list[str]:
        if not self.headers:
            return []
        counts = summarize_members(reading.members)
        if not self.all_groups:
            (group,) = reading.groups
            notes = [] if group.expected is None else [f"expected {group.expected}"]
            if group.roll.live < sum(each.state is State.LIVE for each in group.members):
                notes.append(f"their servers run in {plural(group.roll.live, 'pod')}")
            return [
                *_requirements_line(group),
                f"{counts} ({'; '.join(notes)})" if notes else counts,
            ]
        line = plural(len(reading.groups), "group")
        if not any(group.not_current for group in reading.groups):
            line += f": {counts}"
        trouble = [str(group.key) for group in reading.groups if verdict(group) not in _NO_TROUBLE]
        return [line, f"{len(trouble):,} in trouble: {some_of(trouble)}"] if trouble else [line]


_NO_TROUBLE = (OK, "unknown", "stopped")


def _requirements_line(group: GroupReading) -> list[str]:
    if not group.requirements:
        return []
    unmet = f" (not met by {plural(len(group.unmet), 'member')})" if group.unmet else ""
    return [f"requirements: {printable(encodable(str(group.requirements)), 1000)}{unmet}"]


def _missing_line(missing: MissingPod, in_group: str) -> str:
    what = "pods of" if missing.reason is Reason.FAILED_CREATE else "pod"
    line = f"missing {what} {missing.pod}{in_group}: {missing.reason}"
    if missing.since_seconds is not None:
        line += f" for {format_age(missing.since_seconds)}"
    if missing.node:
        line += f" on {missing.node}"
    return printable(encodable(f"{line}: {missing.message}" if missing.message else line), 1000)


def _width(text: str) -> int:
    if text.isascii():  # Loading rich would delay every `status`.
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
