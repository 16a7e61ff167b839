"""Whether a group meets the conditions of `wait`, and who does not.

The gate opens only if no process that fails the conditions runs, or is about to run. A process
shows itself in one of three ways, and each can block: by its Lease, by its pod, or by the workload
that is about to create that pod.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.gate.rules.lineup import Lineup
from lease_identity.gate.settings import Conditions
from lease_identity.lease.requirements import values_of
from lease_identity.pods.settings import Expected
from lease_identity.runtime.text import plural, printable, with_place
from lease_identity.view.rules.member import Member, describe
from lease_identity.view.rules.snapshot import Current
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
    unproven: list[str]  # The pods and the workloads that may run something else.

    @property
    def obstacles(self) -> list[str]:
        """Empty if the gate is open. The text has no ages, so it changes only with the group."""
        failing = [str(each) for each in self.blockers if each.problems]
        counted = [each for each in self.blockers if not each.problems]
        if failing:  # In a rollout those are the ones too many, and the good ones would seem bad.
            counted = [each for each in counted if each.member.state is not State.LIVE]
        return [*self.problems, *failing, *self.unproven, *map(str, counted)]


class WaitTimeout(TimeoutError):
    """The conditions did not hold in time. `blocking` has the members that did not meet them."""

    def __init__(self, message: str, blocking: Sequence[Member] = ()) -> None:
        super().__init__(message)
        self.blocking = [*blocking]


def judge(
    conditions: Conditions,
    group: Current,
    lineup: Lineup,
    expected: Expected | None,
    *,
    exists: bool,
) -> Verdict:
    """A group `exists` if we have seen a member or a workload. Otherwise it may be a typo."""
    members = [
        describe(each, group.as_of, image_tag=lineup.image_tag(each.lease))
        for each in group.by_name()
    ]
    # A member that is only stale may wake up, and write again.
    gone = lineup.silent_without_pod(conditions.assume_gone_after)
    present = [each for each in members if not each.ended and each.name not in gone]
    if conditions.allow_empty and not present and lineup.is_scaled_to_zero:
        return Verdict(WaitResult(members, {}), [], [], [])

    values = {each.name: values_of(each.labels, each.data) for each in present}
    agreed = {key: value for key in conditions.agree if (value := _most_common(key, values))}
    live_members = [each.name for each in present if each.state is State.LIVE]
    live = lineup.live_pods if conditions.expectation.auto else len(live_members)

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
        lease, is_silent = group.leases[member.name].lease, member.state is not State.LIVE
        if conditions.judges_pods:
            unmet += filter(None, [lineup.contradiction(lease)])
        if unmet and is_silent and conditions.judges_pods and lineup.has_lost_its_pod(lease):
            unmet.append("its pod is gone (see prune, and --assume-gone-after)")
        if unmet or _spoils_count(member, live, expected):
            blockers.append(Blocker(member, unmet))
    unproven = (
        [*lineup.unproven_pods(), *lineup.unfinished_rollouts()] if conditions.judges_pods else []
    )
    return Verdict(WaitResult(members, agreed), problems, blockers, unproven)


def _most_common(key: str, values: Mapping[str, Mapping[str, str]]) -> str | None:
    counts = Counter(each[key] for each in values.values() if each.get(key))
    return max(counts, key=lambda value: (counts[value], value), default=None)


def _unmet(
    conditions: Conditions, agreed: Mapping[str, str], values: Mapping[str, str]
) -> Iterator[str]:
    lasting = conditions.requirements.unmet(values)
    for key in dict.fromkeys([*conditions.all, *lasting, *conditions.agree]):
        if not (value := values.get(key)):
            yield f"has no {key}"
            continue
        has = f"has {key}={printable(value)}"
        if value != conditions.all.get(key, value):
            yield f"{has}, not {printable(conditions.all[key])}"
        elif key in lasting:
            yield printable(lasting[key], 600)
        elif value != agreed.get(key, value):
            yield f"{has}, while others have {printable(agreed[key])}"


def _spoils_count(member: Member, live: int, expected: Expected | None) -> bool:
    if expected is None:
        return False
    if expected.most == 0:  # The question is whether anyone still runs, and a stale member may.
        return True
    return live > expected.most if member.state is State.LIVE else live < expected.least
