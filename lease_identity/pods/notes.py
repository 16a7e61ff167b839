"""Down notes from pods. Every `run --pods` writes them."""

import asyncio

from lease_identity.hold.writes import write_note
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.resources import page_deadline
from lease_identity.kube.retries import RetryTracker, Sweeper
from lease_identity.lease.down_note import DownNote
from lease_identity.lease.lease import Lease, read_lease
from lease_identity.pods.reader import PodReader
from lease_identity.pods.rules.terminations import note_to_write
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import plural
from lease_identity.view.log_lines import MOST_LINES, describe_note, lease_fields, name_and_place
from lease_identity.view.reflector import Reflector, rest_after_scan

_CONCURRENCY = 4


class NoteWriter(Runnable):
    name = "notes"

    def __init__(self, cluster: Cluster, reflector: Reflector, pods: PodReader) -> None:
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
            due, scan_seconds = self._due(), monotonic() - now
            await self._write_all(due)
            await sleep_until(self._sweeper.resume_at)
            await rest_after_scan(self._views, now)
            if self._pods.is_starting:  # A long LIST changes the store all the time.
                await asyncio.sleep(min(self.interval, 10 * scan_seconds))

    async def close(self) -> None:
        await self._leases.api.close()

    def _due(self) -> list[tuple[Lease, DownNote]]:
        due = []
        for view in self._views:
            for observed in view.store.leases.values():
                lease, named = observed.lease, observed.lease.profile.pod
                pod = self._pods.store.last_seen(named) if named else None
                note = pod and view.may_write(lease) and note_to_write(observed, pod, view.as_of)
                if note:
                    due.append((lease, note))
        return due

    async def _write_all(self, due: list[tuple[Lease, DownNote]]) -> None:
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

    async def _write(self, lease: Lease, note: DownNote, written: list[Lease]) -> None:
        self.mark_alive()
        leases = self._leases.in_namespace(lease.namespace)
        stored = await write_note(
            leases, lease.name, lambda latest: note if latest.has_renewal_of(lease) else None
        )
        self._sweeper.failed.discard(lease.uid)
        if stored is not None:
            self._retries.succeeded()
            written.append(read_lease(stored))
