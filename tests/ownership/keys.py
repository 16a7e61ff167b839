"""One member's holdings, with the test in the place of the keeper."""

import asyncio
import math

from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.rules.share import NO_SHARE, Ranking, Share, seed_of

ME, RIVAL = seed_of("web-a"), seed_of("web-b")
STAYS, MOVES = "nightly", ""  # When the rival joins.
ALONE = Share(1, math.inf, 100, Ranking(ME, True))
JOINED = Share(1, math.inf, 200, Ranking(ME, True, frozenset([RIVAL])))


class Keys(Holdings):
    def __init__(self, grace=5.0, margin=5.0):
        self.is_draining = False
        super().__init__(grace, margin, lambda: self.is_draining, lambda: None)
        self.apply(ALONE)

    def held(self):
        return self.apply(self.share)

    def drain(self):
        self.is_draining = True
        return self.held()

    def lose(self):
        self.apply(NO_SHARE)


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.002)
