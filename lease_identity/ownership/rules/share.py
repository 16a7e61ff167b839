"""The hash that ranks the members for a key, and the keys that one member may take."""

import functools
import math
from collections.abc import Iterable
from hashlib import blake2b  # It takes half the time of SHA-256 for a short text.
from typing import NamedTuple

from lease_identity.lease.key_report import key_digest
from lease_identity.lease.naming import to_bytes

Seeds = frozenset[bytes]


@functools.lru_cache(maxsize=1024)
def seed_of(lease_name: str) -> bytes:
    """A member's rank for a key is the BLAKE2b-512 of `LEASE-NAME/KEY`. The highest wins."""
    return to_bytes(f"{lease_name}/")


def highest_rank(seeds: Iterable[bytes], text: bytes) -> bytes:
    return max((blake2b(seed + text).digest() for seed in seeds), default=b"")


class Laggards(NamedTuple):
    """Members that may still take keys by an earlier roster."""

    seeds: Seeds
    constants: Seeds  # The members that have had a rank in every roster since then.

    def may_take(self, text: bytes) -> bool:
        return highest_rank(self.seeds, text) >= highest_rank(self.constants, text)


class Ranking(NamedTuple):
    """Which keys are assigned to us."""

    seed: bytes = b""
    takes: bool = False  # Otherwise none is.
    rivals: Seeds = frozenset()

    def beaten_by(self, key: str) -> bytes | None:
        """The seed of a rival that ranks higher for the key, if there is one."""
        if not self.rivals:
            return None
        text = to_bytes(key)
        rank = blake2b(self.seed + text).digest()
        for rival in self.rivals:
            if blake2b(rival + text).digest() >= rank:  # Equal: it has our stable id.
                return rival
        return None

    def assigns(self, key: str) -> bool:
        return self.takes and self.beaten_by(key) is None


class Obstacles(NamedTuple):
    """Why a key that is assigned to us may still have its old owner."""

    laggards: frozenset[Laggards] = frozenset()
    held: frozenset[frozenset[bytes]] = frozenset()  # From each report that names keys.

    def block(self, key: str) -> bool:
        if self.held:
            digest = key_digest(key)
            if any(digest in keys for keys in self.held):
                return True
        return bool(self.laggards) and any(each.may_take(to_bytes(key)) for each in self.laggards)


class Share(NamedTuple):
    """It stays safe until `until`, whatever happens meanwhile. So any thread may keep one."""

    term: int = 0  # A key that we hold stays ours while the term stays the same.
    until: float = -math.inf
    epoch: int = 0
    ranking: Ranking = Ranking()
    obstacles: Obstacles = Obstacles()
    # Members of 0.2 do not wait for our claims. This is when each may take the keys that it wins.
    deadlines: frozenset[tuple[bytes, float]] = frozenset()

    def includes(self, key: str) -> bool:
        """Whether we may take the key."""
        if not self.ranking.takes or self.ranking.beaten_by(key):
            return False
        return not (any(self.obstacles) and self.obstacles.block(key))

    def deadline_of(self, key: str) -> float:
        text = to_bytes(key)
        rank = blake2b(self.ranking.seed + text).digest()
        ends = (at for seed, at in self.deadlines if blake2b(seed + text).digest() >= rank)
        return min(ends, default=math.inf)


NO_SHARE = Share()
