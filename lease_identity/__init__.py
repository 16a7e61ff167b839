"""Identity Leases for any server: hold a Lease, and see the other members."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lease_identity.core.errors import SettingError

if TYPE_CHECKING:
    from lease_identity.core.member import Member
    from lease_identity.core.profile import Pod
    from lease_identity.core.renewals import HolderState
    from lease_identity.core.state import State
    from lease_identity.core.stats import LinuxStats, Stats, WindowsStats
    from lease_identity.kube.errors import ApiError
    from lease_identity.library.identity import Identity
    from lease_identity.library.members import list_members, watch_members

__all__ = [
    "ApiError",
    "HolderState",
    "Identity",
    "LinuxStats",
    "Member",
    "Pod",
    "SettingError",
    "State",
    "Stats",
    "WindowsStats",
    "list_members",
    "watch_members",
]

# Imported at first use, so that a command loads only the modules that it needs.
_HOMES = {
    "ApiError": "kube.errors",
    "HolderState": "core.renewals",
    "Identity": "library.identity",
    "LinuxStats": "core.stats",
    "Member": "core.member",
    "Pod": "core.profile",
    "State": "core.state",
    "Stats": "core.stats",
    "WindowsStats": "core.stats",
    "list_members": "library.members",
    "watch_members": "library.members",
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any misspelled name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
