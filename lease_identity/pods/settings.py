"""How many members a group should have: a number, a range, or what its workloads want."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lease_identity.runtime.settings import SettingError, Settings, invalid, setting, switch
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.scope import GroupKey
from lease_identity.view.settings import ScopeSettings

AUTO: Literal["auto"] = "auto"

_RANGE = re.compile(r"\+?([0-9]{1,18})(?:\s*[-\u2013]\s*([0-9]{1,18}))?")


class Expected(NamedTuple):
    least: int
    most: int

    def __str__(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"

    def fits(self, live: int) -> bool:
        return self.least <= live <= self.most


def parse_expected(text: str) -> Expected | None:
    match = _RANGE.fullmatch(text)
    return Expected(int(match[1]), int(match[2] or match[1])) if match else None


def _to_expected(_: str, value: int | str) -> Expected | Literal["auto"]:
    text = str(value).strip() if type(value) in (int, str) else ""
    if text.lower() == AUTO:
        return AUTO
    if (expected := parse_expected(text)) is None:
        advice = "use a whole number, 0 or more, a range such as 2-10, or auto"
        raise invalid("expected", value, advice)
    if expected.least > expected.most:
        raise SettingError("expected", f"in {quoted(value)}, the minimum is over the maximum")
    return expected


@dataclass(frozen=True)
class Expectation:
    """The setting `expected`, for one scope."""

    fixed: Expected | None = None
    auto: bool = False
    exempt: Collection[GroupKey] = ()  # A fixed count does not apply to these.

    def fixed_for(self, group: GroupKey) -> Expected | None:
        return None if group in self.exempt else self.fixed


class ExpectedSettings(ScopeSettings):
    expected: Expected | Literal["auto"] | None = setting(
        _to_expected,
        "How many members should be live. auto follows the Deployments, StatefulSets and "
        "DaemonSets that have the label lease-identity/group.",
        metavar="N|MIN-MAX|auto",
        shown_default="auto with all groups",
    )

    def _check_together(self) -> None:
        super()._check_together()
        scope = self.scope
        if self.expected == AUTO and scope.apiservers:
            problem = "the apiservers have no workload; use a number or a range"
            raise SettingError("expected", problem)
        self.expectation = Expectation(auto=self.expected == AUTO or scope.all_groups)
        if isinstance(self.expected, Expected):
            # With --watch-group, our own group is only the collectors of the others.
            exempt = scope.named[:1] if len(scope.groups) > 1 else ()
            self.expectation = Expectation(self.expected, exempt=exempt)


class PodSettings(Settings):
    pods: bool = switch(
        "Watch the pods that have the label lease-identity/group. Report those that have no live "
        "Lease, and why. run also writes the reason of a crash on the member's Lease at once. "
        "Needs list and watch on pods."
    )
