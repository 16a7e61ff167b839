"""Identity Leases for any server: hold a Lease, and see the other members."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lease_identity.runtime.settings import SettingError

if TYPE_CHECKING:
    from lease_identity.gate.rules.verdict import WaitResult, WaitTimeout
    from lease_identity.hold.rules import HolderState
    from lease_identity.kube.errors import ApiError
    from lease_identity.lease.profile import Pod
    from lease_identity.lease.requirements import RequirementError, Requirements
    from lease_identity.lease.stats import LinuxStats, Stats, WindowsStats
    from lease_identity.library.group import Group
    from lease_identity.library.identity import Identity
    from lease_identity.library.members import (
        list_members,
        require,
        wait_for_members,
        watch_members,
    )
    from lease_identity.ownership.claim import Claim, KeyLost
    from lease_identity.view.rules.member import Member
    from lease_identity.view.rules.state import State

__all__ = [
    "ApiError",
    "Claim",
    "Group",
    "HolderState",
    "Identity",
    "KeyLost",
    "LinuxStats",
    "Member",
    "Pod",
    "RequirementError",
    "Requirements",
    "SettingError",
    "State",
    "Stats",
    "WaitResult",
    "WaitTimeout",
    "WindowsStats",
    "list_members",
    "require",
    "wait_for_members",
    "watch_members",
]

# Imported at first use, so that a command loads only the modules that it needs.
_HOMES = {
    "ApiError": "kube.errors",
    "Claim": "ownership.claim",
    "Group": "library.group",
    "HolderState": "hold.rules",
    "Identity": "library.identity",
    "KeyLost": "ownership.claim",
    "LinuxStats": "lease.stats",
    "Member": "view.rules.member",
    "Pod": "lease.profile",
    "RequirementError": "lease.requirements",
    "Requirements": "lease.requirements",
    "State": "view.rules.state",
    "Stats": "lease.stats",
    "WaitResult": "gate.rules.verdict",
    "WaitTimeout": "gate.rules.verdict",
    "WindowsStats": "lease.stats",
    "list_members": "library.members",
    "require": "library.members",
    "wait_for_members": "library.members",
    "watch_members": "library.members",
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelled name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
