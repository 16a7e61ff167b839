"""The key report: what a member that takes keys tells the others, on its own Lease."""

import base64
import enum
import functools
from hashlib import blake2b
from typing import NamedTuple

from lease_identity.lease.annotation_json import parse_object, write_object
from lease_identity.lease.naming import to_bytes

MOST_HELD_KEYS = 20_000  # Their digests take 107 kB, and a Lease's annotations may take 256 KiB.

# A key that has the digest of a held key only waits longer for its new owner.
_DIGEST_BYTES = 4
# Of two keys with the same name, one may never get an owner.
_NAME_BYTES = 8


class Place(enum.StrEnum):
    WAITING = "waiting"  # It is not in the roster yet.
    READY = "ready"  # The same, but any member may put it in.
    IN = "in"
    LEAVING = "leaving"  # It gives each key up when its claims have ended.
    OUT = "out"  # It has given all keys up, and wants none.


class Role(NamedTuple):
    """What a member does with keys. It stays the same for as long as its process runs."""

    only: str = ""  # The `key_name` of the one key that it serves. Empty if it serves all.
    lends: bool = False  # Another process does the work, and may outlive this one.


class KeyReport(NamedTuple):
    term: int
    place: Place
    epoch: int = 0  # It takes no key by an earlier roster.
    held: frozenset[bytes] = frozenset()  # The keys that it keeps, although they should move.
    unowned_seconds: float | None = None  # For how long it has known of keys with no owner.
    role: Role = Role()


def key_digest(key: str) -> bytes:
    return blake2b(to_bytes(key), digest_size=_DIGEST_BYTES).digest()


def key_name(key: str) -> str:
    return blake2b(to_bytes(key), digest_size=_NAME_BYTES).hexdigest()


def write_key_report(report: KeyReport) -> str:
    held = base64.b64encode(b"".join(sorted(report.held))).decode()
    document = {"term": report.term, "place": report.place, "epoch": report.epoch, "held": held}
    role = {name: value for name, value in report.role._asdict().items() if value}
    return write_object(document | role | {"unownedSeconds": report.unowned_seconds})


def read_key_report(text: str | None) -> KeyReport | None:
    """None if there is none, as on a Lease of release 0.2, or if it is not valid."""
    if text is None:
        return None
    return _parse_short(text) if len(text) < 1000 else _parse_long(text)


def _parse(text: str) -> KeyReport | None:
    match parse_object(text):
        case {"term": int(term), "place": place, "epoch": int(epoch), "held": str(held), **rest}:
            seconds = rest.get("unownedSeconds")
            if not (isinstance(seconds, int | float) and 0 <= seconds < 2**32):
                seconds = None
            try:
                digests = base64.b64decode(held, validate=True)
                starts = range(0, len(digests), _DIGEST_BYTES)
                keys = frozenset(digests[start : start + _DIGEST_BYTES] for start in starts)
                role = Role(str(rest.get("only", "")), bool(rest.get("lends")))
                return KeyReport(term, Place(place), epoch, keys, seconds, role)
            except ValueError:
                return None
    return None


# Most members of a group have the same report, and each renewal repeats it.
_parse_short = functools.lru_cache(maxsize=256)(_parse)
_parse_long = functools.lru_cache(maxsize=4)(_parse)
