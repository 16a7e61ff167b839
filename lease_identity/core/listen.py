"""An address to listen on."""

import re
from typing import NamedTuple

from lease_identity.core.errors import SettingError
from lease_identity.core.text import quoted

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:\[\]/\s]*)):(?P<port>[0-9]{1,5})")


class Address(NamedTuple):
    host: str  # "" is every interface.
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(setting: str, text: str | None) -> Address | None:
    if text is None or str(text).lower() == "off":
        return None
    match = _ADDRESS.fullmatch(str(text))
    if match is None or int(match["port"]) > 65535:
        raise SettingError(
            setting,
            f"{quoted(text)} is not a valid address; use HOST:PORT, :PORT (every interface) or off",
        )
    return Address(match["ipv6"] or match["host"], int(match["port"]))
