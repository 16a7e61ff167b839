"""Brings what kopf's watch of the pods reports, in kopf's thread, to the manager's thread."""

import math
from collections.abc import Callable

from lease_identity.core import timing
from lease_identity.core.pod_store import PodStore
from lease_identity.core.pods import ObservedPod
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.manager.inbox import Inbox
from lease_identity.manager.retries import RetryTracker
from lease_identity.manager.runnable import Runnable, Signal

_FALLBACK = "until that works, a crash shows only after missed renewals"
_LONGEST_WATCH_SECONDS = 60  # kopf gives up on a watch that is quiet for 70 s.


class PodReports(Runnable):
    """Any thread may call the `report_` methods. The rest is for the manager's thread."""

    name = "pods"

    def __init__(self, interval: float) -> None:
        super().__init__(interval)
        self.store = PodStore(interval)
        self.changed = Signal()
        self.watch_seconds = min(_LONGEST_WATCH_SECONDS, math.ceil(timing.POD_WATCH * interval))
        self._retries = RetryTracker("watch the pods", interval, _FALLBACK)
        self._inbox: Inbox[Callable[[float], object]] = Inbox()

    def describe(self) -> list[str]:
        return ["watching pods"]

    async def run(self) -> None:
        while True:
            if updates := await self._inbox.take(self.mark_alive() + self.interval):
                for update in updates:
                    update(monotonic())
                self.changed.notify()

    def report_pod(self, pod: ObservedPod) -> None:
        self._inbox.put(lambda _: self.store.put(pod))

    def report_deletion(self, pod: ObservedPod) -> None:
        self._inbox.put(lambda now: self.store.remove(pod, now))

    def report_list(self) -> None:
        self._inbox.put(self.store.listed)

    def report_watch(self) -> None:
        self._inbox.put(lambda now: self.store.watching(now, self.watch_seconds))
        self._inbox.put(lambda _: self._retries.succeeded())

    def report_failure(self, error: ApiError) -> None:
        self._inbox.put(lambda _: self.store.interrupted())
        self._inbox.put(lambda _: self._retries.failed(error))
