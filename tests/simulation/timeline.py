"""A clock that jumps from one scheduled action to the next."""

import heapq
import itertools


class Timeline:
    def __init__(self):
        self.now = 0
        self._queue, self._order = [], itertools.count()

    def run(self, until):
        while self._queue and self._queue[0][0] <= until:
            self.now, _, action = heapq.heappop(self._queue)
            action()
        self.now = until
        return self

    def schedule(self, moment, action):
        heapq.heappush(self._queue, (moment, next(self._order), action))
