"""How many members a group should have: a number, a range, or what its workloads want."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.scope import GroupKey, Scope

AUTO: Literal["auto"] = "auto"

_RANGE = re.compile(r"\+?([0-9]{1,18})(?:\s*[-\u2013]\s*([0-9]{1,18}))?")


class Expected(NamedTuple):
    least: int
    most: int

    def __str__(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"

    def fits(self, live: int) -> bool:
        return self.least <= live <= self.most


def read_expected(value: int | str) -> Expected | Literal["auto"]:
    text = str(value).strip() if type(value) in (int, str) else ""
    if text.lower() == AUTO:
        return AUTO
    if not (match := _RANGE.fullmatch(text)):
        raise SettingError(
            "expected",
            f"{quoted(value)} is not valid; use a whole number, 0 or more, "
            "a range such as 2-10, or auto",
        )
    expected = Expected(int(match[1]), int(match[2] or match[1]))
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


def make_expectation(value: int | str | None, scope: Scope) -> Expectation:
    setting = None if value is None else read_expected(value)
    if isinstance(setting, Expected):
        # With --watch-group, our own group is only the collectors of the others.
        return Expectation(setting, exempt=scope.named[:1] if len(scope.groups) > 1 else ())
    if setting == AUTO and scope.apiservers:
        raise SettingError("expected", "the apiservers have no workload; use a number or a range")
    return Expectation(auto=setting == AUTO or scope.all_groups)
