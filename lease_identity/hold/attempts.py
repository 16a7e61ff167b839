"""The number of renewal attempts, and how long they took."""

from bisect import bisect_left

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class Attempts:
    """Plain numbers, so that a holder without metrics does not load prometheus-client."""

    def __init__(self) -> None:
        self.results = {"success": 0, "failure": 0}
        self.by_bucket = [0] * (len(BUCKET_SECONDS) + 1)  # The last bucket has no upper limit.
        self.total_seconds = 0.0

    def add(self, result: str, seconds: float) -> None:
        self.results[result] += 1
        self.by_bucket[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.total_seconds += seconds
