"""Writes a down note on each Lease whose container has terminated. Every `run --pods` does this."""

from functools import partial

from lease_identity.core import timing
from lease_identity.core.lease import Lease, read_lease
from lease_identity.core.pods import ObservedPod
from lease_identity.core.terminations import note_to_write
from lease_identity.core.text import plural
from lease_identity.hold.notes import write_note
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.leases import LeaseClient, page_deadline
from lease_identity.manager.retries import RetryTracker
from lease_identity.manager.runnable import Runnable, log, sleep_until
from lease_identity.manager.sweeper import Sweeper
from lease_identity.watch.log_lines import MOST_LINES, describe_note, lease_fields, name_and_place
from lease_identity.watch.pod_reports import PodReports
from lease_identity.watch.reflector import Reflector, rest_after_scan

_CONCURRENCY = 4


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
