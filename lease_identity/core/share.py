"""The keys that one member owns, by rendezvous hashing. The hash is part of the stored format."""

import math
from hashlib import blake2b  # It takes half the time of SHA-256 for a short text.
from typing import NamedTuple

from lease_identity.core.naming import to_bytes


def seed_of(lease_name: str) -> bytes:
    """A member's rank for a key is the BLAKE2b-512 of `LEASE-NAME/KEY`. The highest wins."""
    return to_bytes(f"{lease_name}/")


class Share(NamedTuple):
    """It stays safe until `until`, whatever happens meanwhile. So any thread may keep one."""

    seed: bytes = b""
    rivals: frozenset[bytes] = frozenset()  # The seeds of the other members that may own keys.
    until: float = -math.inf

    def includes(self, key: str) -> bool:
        if not self.seed:
            return False
        text = to_bytes(key)
        rank = blake2b(self.seed + text).digest()
        # A rival with the same rank is our predecessor under a stable id.
        return all(blake2b(rival + text).digest() < rank for rival in self.rivals)


NO_SHARE = Share()
