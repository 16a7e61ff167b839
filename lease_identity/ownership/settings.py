"""The settings of `hold --take-keys` and `exec`, and the keys that other programs may name."""

from lease_identity.lease.naming import to_bytes
from lease_identity.runtime.settings import SettingError, Settings, setting, switch

LONGEST_KEY = 1024  # In bytes. Escaped, it still fits in the first line of an HTTP request.


def to_key(setting: str, key: str) -> str:
    if not key:
        raise SettingError(setting, "it is missing or empty; use any text")
    if (size := len(to_bytes(key))) > LONGEST_KEY:
        raise SettingError(setting, f"it takes {size:,} bytes; the limit is {LONGEST_KEY:,}")
    return key


class LenderSettings(Settings):
    take_keys: bool = switch(
        "Take keys for the server beside this sidecar, while the probe passes. "
        "The server claims them through --members-listen or --socket."
    )


class KeySettings(Settings):
    key: str = setting(
        to_key,
        "The key that the command needs: any text. Copies with the same key take turns.",
        unset=lambda: to_key("key", ""),
    )
