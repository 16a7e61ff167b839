"""The columns of `status` with all groups: one row for each group."""

from collections import Counter
from collections.abc import Callable

from lease_identity.cli.columns import Column
from lease_identity.core.state import State
from lease_identity.watch.readings import GroupReading

UNKNOWN = "<unknown>"
OK = "ok"

_MOST_VALUES = 4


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
