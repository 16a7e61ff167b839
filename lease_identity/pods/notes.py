"""Down notes from pods. kopf reports the pods, and every `run --pods` writes the notes."""

import math
from collections.abc import Callable
from functools import partial

from lease_identity.hold.writes import write_note
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.resources import page_deadline
from lease_identity.kube.retries import RetryTracker, Sweeper
from lease_identity.lease.lease import Lease, read_lease
from lease_identity.pods.rules.status import ObservedPod, PodStore
from lease_identity.pods.rules.terminations import note_to_write
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Inbox, Signal, monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import plural
from lease_identity.view.log_lines import MOST_LINES, describe_note, lease_fields, name_and_place
from lease_identity.view.reflector import Reflector, rest_after_scan

_FALLBACK = "until that works, a crash shows only after missed renewals"
_LONGEST_WATCH_SECONDS = 60  # kopf gives up on a watch that is quiet for 70 s.

_CONCURRENCY = 4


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


class NoteWriter(Runnable):
    name = "notes"

    def __init__(self, cluster: Cluster, reflector: Reflector, pods: PodReports) -> None:
        super().__init__(reflector.interval)
        self._views = reflector.views
        self._pods = pods
        deadline = page_deadline(self.interval)
        self._leases = LeaseClient(cluster, None, deadline, _CONCURRENCY)
        self._retries = RetryTracker("write down notes", self.interval)
        self._sweeper = Sweeper(self._retries, _CONCURRENCY)

    async def run(self) -> None:
        scanned = None
        while True:
            now = self.mark_alive()
            revisions = [self._pods.store.revision, *(view.store.revision for view in self._views)]
            if revisions == scanned and not self._sweeper.failed:
                await self._pods.changed.wait(now + timing.POLL * self.interval)
                continue
            scanned = revisions
            await self._write_all(self._due())
            await sleep_until(self._sweeper.resume_at)
            await rest_after_scan(self._views, now)

    async def close(self) -> None:
        await self._leases.api.close()

    def _due(self) -> list[tuple[Lease, ObservedPod]]:
        """The view only suggests them. Each is read again, and judged again, before the write."""
        terminated, due = self._pods.store.terminated, []
        for view in self._views if terminated else ():
            for observed in view.store.leases.values():
                lease, named = observed.lease, observed.lease.profile.pod
                pod = terminated.get(named.uid or "") if named else None
                if pod and view.may_write(lease) and note_to_write(lease, pod):
                    due.append((lease, pod))
        return due

    async def _write_all(self, due: list[tuple[Lease, ObservedPod]]) -> None:
        self._sweeper.failed &= {lease.uid for lease, _ in due}
        written: list[Lease] = []
        await self._sweeper.sweep(
            due, uid_of=lambda each: each[0].uid, send=lambda each: self._write(*each, written)
        )
        if len(written) > MOST_LINES:
            log.info("wrote %s", plural(len(written), "down note"), extra={"event": "noted"})
            return
        for lease in written:
            line, extra = "wrote a down note on Lease %s: %s", lease_fields("noted", lease)
            log.info(
                line, name_and_place(lease, self._views.scope), describe_note(lease), extra=extra
            )

    async def _write(self, lease: Lease, pod: ObservedPod, written: list[Lease]) -> None:
        self.mark_alive()
        leases = self._leases.in_namespace(lease.namespace)
        stored = await write_note(leases, lease.name, partial(note_to_write, pod=pod))
        self._sweeper.failed.discard(lease.uid)
        if stored is not None:
            self._retries.succeeded()
            written.append(read_lease(stored))
