"""A token bucket."""

import math


class RateLimit:
    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = burst
        self._tokens = 0.0
        self._counted_at = -math.inf

    def is_full(self, now: float) -> bool:
        return self._tokens + (now - self._counted_at) * self._per_second >= self._burst

    def allows(self, now: float) -> bool:
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_second)
        self._counted_at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
