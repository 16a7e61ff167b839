"""The columns of `status`, in their order, and the text of their cells."""

from collections.abc import Callable
from typing import NamedTuple

from lease_identity.core.durations import format_age, format_duration
from lease_identity.core.member import Member


class Column(NamedTuple):
    title: str
    text: Callable[[Member], str | None]  # None or "" if the member has no value.
    longest: int = 253
    wide: bool = False  # Only with `-o wide`.
    optional: bool = False  # Only if some member has a value.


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


def _version(member: Member) -> str | None:
    return member.data.get("version", member.labels.get("version"))


def _memory(member: Member) -> str | None:
    usage = (member.stats.linux or member.stats.windows) if member.stats else None
    if usage is None or usage.working_set_bytes is None:
        return None
    return f"{usage.working_set_bytes / 2**20:.0f}Mi"


NAME = Column("NAME", lambda member: member.name)
HOSTNAME = Column("HOSTNAME", lambda member: member.hostname, 64)
STATE = Column("STATE", lambda member: str(member.state))
RENEWED = Column("RENEWED", lambda member: _age(member.age_seconds))
EXPIRES = Column("EXPIRES", _expires)
POD = Column("POD", _pod, 320, optional=True)
VERSION = Column("VERSION", _version, 40, optional=True)

# Scripts count the columns, so a new one goes at the end.
COLUMNS = (
    NAME,
    HOSTNAME,
    STATE,
    RENEWED,
    EXPIRES,
    Column("DURATION", _duration, wide=True),
    Column("CLOCK", _clock, wide=True),
    Column("HOLDER", lambda member: member.holder, 100, wide=True),
    Column("LABELS", _labels, 200, wide=True),
    POD,
    VERSION,
    Column("REASON", lambda member: member.reason, 40, optional=True),
    Column("ADDRESS", lambda member: member.address, 260, wide=True),
    Column("JOINED", lambda member: _age(member.joined_seconds), wide=True),
    Column("RESTARTS", lambda member: str(member.lease_transitions), wide=True),
    Column("MEMORY", _memory, wide=True, optional=True),
)
