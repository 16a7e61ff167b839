"""The hash that ranks the members for a key, and the keys that one member may take."""

import functools
import math
from collections.abc import Iterable
from hashlib import blake2b  # It takes half the time of SHA-256 for a short text.
from typing import NamedTuple

from lease_identity.lease.key_report import key_digest, key_name
from lease_identity.lease.naming import to_bytes


class Seed(NamedTuple):
    """A member's rank for a key is the BLAKE2b-512 of `LEASE-NAME/KEY`. The highest wins."""

    prefix: bytes
    only: str = ""  # As in `Role`. For other keys, it has no rank.

    def rank(self, key: str) -> bytes:
        """Empty if it has none."""
        if self.only and self.only != key_name(key):
            return b""
        return blake2b(self.prefix + to_bytes(key)).digest()


Seeds = frozenset[Seed]


@functools.lru_cache(maxsize=1024)
def seed_of(lease_name: str, only: str = "") -> Seed:
    return Seed(to_bytes(f"{lease_name}/"), only)


def _highest_rank(seeds: Iterable[Seed], key: str) -> bytes:
    return max((seed.rank(key) for seed in seeds), default=b"")


class Laggards(NamedTuple):
    """Members that may still take keys by an earlier roster."""

    seeds: Seeds
    always_ranked: Seeds  # The members that have had a rank in every roster since then.

    def may_take(self, key: str) -> bool:
        rank = _highest_rank(self.seeds, key)
        return bool(rank) and rank >= _highest_rank(self.always_ranked, key)


class Ranking(NamedTuple):
    """Which keys are assigned to us."""

    seed: Seed = Seed(b"")
    takes: bool = False  # Otherwise none is.
    rivals: Seeds = frozenset()

    def beaten_by(self, key: str) -> Seed | None:
        """A rival that ranks higher for the key, if there is one. Our own if we have no rank."""
        if self.seed.only and not self.seed.rank(key):
            return self.seed
        if not self.rivals:
            return None
        text = to_bytes(key)  # `Seed.rank` is written out here, because each `owns()` runs this.
        rank = blake2b(self.seed.prefix + text).digest()
        for rival in self.rivals:
            # If the ranks are equal, it has our stable id.
            if blake2b(rival[0] + text).digest() >= rank and (not rival.only or rival.rank(key)):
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
        return bool(self.laggards) and any(each.may_take(key) for each in self.laggards)


class Share(NamedTuple):
    """It stays safe until `until`, whatever happens meanwhile. So any thread may keep one."""

    term: int = 0  # A key that we hold stays ours while the term stays the same.
    until: float = -math.inf
    epoch: int = 0
    ranking: Ranking = Ranking()
    obstacles: Obstacles = Obstacles()
    # Members of 0.2 do not wait for our claims. This is when each may take the keys that it wins.
    deadlines: frozenset[tuple[Seed, float]] = frozenset()

    def includes(self, key: str) -> bool:
        """Whether we may take the key."""
        if not self.ranking.takes or self.ranking.beaten_by(key):
            return False
        return not (any(self.obstacles) and self.obstacles.block(key))

    def deadline_of(self, key: str) -> float:
        rank = self.ranking.seed.rank(key)
        ends = (at for seed, at in self.deadlines if seed.rank(key) >= rank)
        return min(ends, default=math.inf)


NO_SHARE = Share()
