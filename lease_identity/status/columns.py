"""The columns of `status`, in their order: for the members of a group, and for all groups."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from lease_identity.lease.durations import format_age, format_duration
from lease_identity.status.readings import GroupReading
from lease_identity.view.rules.member import Member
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
)


def verdict(group: GroupReading) -> str:
    """One word, so that a script can find it."""
    if group.not_current:
        return "unknown"
    if group.expected is not None and group.live > group.expected.most:
        return "too-many"
    if group.live == 0 and (group.expected is None or group.expected.least > 0):
        return "down"
    if group.is_outside_expected:
        return "missing"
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
    return _listed([reason for reason, _ in reasons.most_common()])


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
)
