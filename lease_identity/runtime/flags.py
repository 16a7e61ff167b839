"""The environment variables that hold settings, and those that only seem to."""

import difflib
import os
import re
from collections.abc import Collection

from lease_identity.runtime.text import printable

_PREFIX = "LEASE_IDENTITY_"
# The kubelet sets these for each Service in the pod's namespace, and a Service may have our name.
_SERVICE_LINK = re.compile(
    r"\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://"
    r"|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)"
)


def flag_for(keyword: str) -> str:
    return "--label" if keyword == "labels" else "--" + keyword.replace("_", "-")


def variable_of(flag: str) -> str:
    return _PREFIX + flag.lstrip("-").replace("-", "_").upper()


def variable_for(keyword: str) -> str:
    return variable_of(flag_for(keyword))


def variable_warnings(known: Collection[str], problem: str = "is not known") -> list[str]:
    """One for each variable that is not read. Its value may be a secret, and is not shown."""
    return [
        f"the variable {printable(name)} {problem}, and is ignored; "
        f"the nearest name is {_nearest(name, known)}"
        for name, value in sorted(os.environ.items())
        if value
        and name.upper().startswith(_PREFIX)
        and name not in known
        and not _SERVICE_LINK.match(f"{name}={value}")
    ]


def _nearest(name: str, known: Collection[str]) -> str:
    endings = [each.removeprefix(_PREFIX) for each in known]
    (ending,) = difflib.get_close_matches(name.upper().removeprefix(_PREFIX), endings, 1, cutoff=0)
    return _PREFIX + ending
