"""What a reading looks like as a table: its rows, and the lines below them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from lease_identity.cli.columns import COLUMNS, GROUP, NAMESPACE, STATE
from lease_identity.cli.group_columns import GROUP_COLUMNS, OK, STATUS, verdict
from lease_identity.cli.tables import Table
from lease_identity.core.member import Member, summarize_members
from lease_identity.core.state import State
from lease_identity.core.text import plural, some_of
from lease_identity.watch.readings import GroupReading, Reading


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
