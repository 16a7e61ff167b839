"""The pods that a watch has reported, and until when those reports can be trusted.

The watch reports no deletion that happened between two LISTs. So a pod counts as watched only if it
was reported after the last LIST. Until then, it is trusted only as long as the earlier watch.
"""

import math
from dataclasses import dataclass, field

from lease_identity.core import timing
from lease_identity.core.pods import ObservedPod, PodStatus
from lease_identity.core.profile import Pod


@dataclass
class _Watched:
    statuses: dict[str, PodStatus] = field(default_factory=dict)
    until: float = -math.inf


class PodStore:
    """Pods are known by their uid, because a new pod may have the name of an old one."""

    def __init__(self, interval: float) -> None:
        # The pods that can prove a down note. A termination stays true without a watch.
        self.terminated: dict[str, ObservedPod] = {}
        self.revision = 0
        self._interval = interval
        self._latest, self._earlier = _Watched(), _Watched()
        self._gone_at: dict[str, float] = {}

    def status(self, pod: Pod | None, now: float) -> PodStatus | None:
        for watched in (self._latest, self._earlier):
            if pod is not None and pod.uid in watched.statuses:
                return watched.statuses[pod.uid] if now <= watched.until else None
        return None

    def shown(self, now: float) -> object:
        """This changes whenever a result of `status` may have changed."""
        return self.revision, now <= self._latest.until, now <= self._earlier.until

    def put(self, pod: ObservedPod) -> None:
        self._latest.statuses[pod.uid] = pod.status
        self._earlier.statuses.pop(pod.uid, None)
        self._gone_at.pop(pod.uid, None)
        if pod.has_terminations:
            self.terminated[pod.uid] = pod
        self.revision += 1

    def remove(self, pod: ObservedPod, now: float) -> None:
        """`pod` is its last version. A deletion alone proves nothing about its processes."""
        self.put(pod)
        del self._latest.statuses[pod.uid]
        if pod.uid in self.terminated:
            self._gone_at[pod.uid] = now

    def listed(self, now: float) -> None:
        """A LIST has begun, and will report each pod that still exists."""
        self._earlier, self._latest = self._latest, _Watched()
        self._gone_at = dict.fromkeys(self.terminated, now) | self._gone_at
        self.revision += 1
        self.watching(now, 0)

    def watching(self, now: float, seconds: float) -> None:
        """A watch has opened, and the server will end it after this many seconds."""
        self._latest.until = now + seconds + timing.POD_WATCH_GRACE * self._interval
        oldest = now - timing.GONE_POD_KEPT * self._interval
        for uid in [uid for uid, gone_at in self._gone_at.items() if gone_at < oldest]:
            del self._gone_at[uid], self.terminated[uid]

    def interrupted(self) -> None:
        self._latest.until = self._earlier.until = -math.inf
