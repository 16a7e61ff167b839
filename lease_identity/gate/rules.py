"""Whether the members of a group meet the conditions of `wait`, and who does not."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.gate.settings import Conditions, split_list
from lease_identity.pods.settings import Expected
from lease_identity.runtime.text import plural, printable, with_place
from lease_identity.view.rules.member import Member
from lease_identity.view.rules.state import State


@dataclass(frozen=True)
class WaitResult:
    members: list[Member]
    """The members that met the conditions together, in every state."""
    agreed: Mapping[str, str]
    """The common value of each key of `agree`."""


class Blocker(NamedTuple):
    member: Member
    problems: list[str]

    def __str__(self) -> str:
        member, problems = self.member, self.problems
        if member.state is not State.LIVE:
            reason = f" ({printable(member.reason)})" if member.reason else ""
            problems = [f"is {member.state}{reason}", *problems]
        who = with_place(member.name, member.hostname, member.pod)
        return f"{who} {' and '.join(problems or ['is live'])}"


class Verdict(NamedTuple):
    result: WaitResult
    problems: list[str]  # Of the group as a whole.
    blockers: list[Blocker]

    @property
    def obstacles(self) -> list[str]:
        """Empty if the gate is open. The text has no ages, so it changes only with the group."""
        return [*self.problems, *map(str, self.blockers)]


class WaitTimeout(TimeoutError):
    """The conditions did not hold in time. `blocking` has the members that did not meet them."""

    def __init__(self, message: str, blocking: Sequence[Member] = ()) -> None:
        super().__init__(message)
        self.blocking = [*blocking]


def judge(
    conditions: Conditions, members: list[Member], expected: Expected | None, *, exists: bool
) -> Verdict:
    """A group `exists` if we have seen a member or a workload. Otherwise it may be a typo."""
    # A member that is only stale may wake up, and write again.
    present = [each for each in members if not each.ended]
    values = {each.name: _values_of(each) for each in present}
    live_members = [each for each in present if each.state is State.LIVE]
    live = len({*map(_place_of, live_members)} if conditions.expectation.auto else live_members)
    agreed = {key: value for key in conditions.agree if (value := _most_common(key, values))}

    problems = []
    if not exists:
        problems.append("the group has no members")
    elif conditions.counts and expected is None:
        problems.append("the expected count is not known")
    elif expected is not None and not expected.fits(live):
        pods = "" if live == len(live_members) else f" in {plural(live, 'pod')}"
        problems.append(f"{len(live_members)} live{pods} (expected {expected})")
    elif conditions.are_about_members and not live:
        problems.append("no member is live")

    blockers = []
    for member in present:
        unmet = [*_unmet(conditions, agreed, values[member.name])]
        if unmet or _spoils_count(member, live, expected):
            blockers.append(Blocker(member, unmet))
    return Verdict(WaitResult(members, agreed), problems, blockers)


def _place_of(member: Member) -> str:
    return str(member.pod or member.name)


def _values_of(member: Member) -> dict[str, str]:
    return {key: value.strip() for key, value in {**member.labels, **member.data}.items()}


def _most_common(key: str, values: Mapping[str, Mapping[str, str]]) -> str | None:
    counts = Counter(each[key] for each in values.values() if each.get(key))
    return max(counts, key=lambda value: (counts[value], value), default=None)


def _unmet(
    conditions: Conditions, agreed: Mapping[str, str], values: Mapping[str, str]
) -> Iterator[str]:
    for key in dict.fromkeys([*conditions.all, *conditions.supports, *conditions.agree]):
        if not (value := values.get(key)):
            yield f"has no {key}"
            continue
        has = f"has {key}={printable(value)}"
        lacks = [item for item in conditions.supports.get(key, ()) if item not in split_list(value)]
        if value != conditions.all.get(key, value):
            yield f"{has}, not {printable(conditions.all[key])}"
        elif lacks:
            yield f"{has}, without {printable(','.join(lacks))}"
        elif value != agreed.get(key, value):
            yield f"{has}, while others have {printable(agreed[key])}"


def _spoils_count(member: Member, live: int, expected: Expected | None) -> bool:
    if expected is None:
        return False
    if expected.most == 0:  # The question is whether anyone still runs, and a stale member may.
        return True
    return live > expected.most if member.state is State.LIVE else live < expected.least
