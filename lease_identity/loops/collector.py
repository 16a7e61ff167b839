"""Deletes the Leases of one group that are due. Every instance does, with no leader."""

import asyncio
import math
import random
from collections.abc import Iterator
from http import HTTPStatus

from lease_identity.core.collection import CollectionRule
from lease_identity.core.durations import format_age, format_duration
from lease_identity.core.settings import CollectorSettings, GcMode
from lease_identity.core.state import Sighting
from lease_identity.core.text import plural
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import Loop, Signal, log, sleep_until
from lease_identity.loops.narrator import MOST_LINES, name_and_host
from lease_identity.loops.trouble import Trouble
from lease_identity.loops.viewer import Viewer, rest_after_scan

_RESULTS = ("deleted", "gone", "changed", "failed", "dry_run")
_LONGEST_RETRY_AFTER_INTERVALS = 6


class Collector(Loop):
    name = "collector"

    def __init__(
        self,
        settings: CollectorSettings,
        rule: CollectionRule,
        group: str,
        viewer: Viewer,
        leases: LeaseClient,
        beat: Signal,
        slots: asyncio.Semaphore,
    ) -> None:
        """`slots` bounds the deletions in flight, over all the groups of an instance."""
        super().__init__()
        self.results = dict.fromkeys(_RESULTS, 0)
        self.mode = settings.mode
        self._concurrency = settings.concurrency
        self._rule = rule
        self._viewer = viewer
        self._view = viewer.views[group]
        self._leases = leases
        self._beat = beat
        self._slots = slots
        self._interval = rule.own.interval
        self._trouble = Trouble("delete expired Leases", self._interval)
        # By uid. No version is deleted twice, so a finalizer draws no stream of requests.
        self._answered: dict[str, int] = {}
        self._failed: set[str] = set()
        self._resume_at = -math.inf

    @property
    def active(self) -> bool:
        return self.mode is not GcMode.OFF and self._rule.active(self._view, monotonic())

    def forecast(self, sighting: Sighting, now: float) -> float | None:
        """When this collector will delete the Lease if nothing changes; None if it never will."""
        expected_at = self._rule.expected_at(sighting, now)
        return expected_at if self.mode is GcMode.ON and expected_at != math.inf else None

    async def run(self) -> None:
        while True:
            now = self.turn()
            due, next_due_at = self._scan(now) if self.active else ([], math.inf)
            if not due:
                # Besides a Lease's expiry, only a renewal of ours can make it due.
                await self._beat.wait(min(next_due_at, now + self._interval))
            elif self.mode is GcMode.DRY_RUN:
                await self._pretend(due)
            else:
                await self._sweep(due)
                await sleep_until(self._resume_at)
            await rest_after_scan(self._view, now)

    async def close(self) -> None:
        await self._leases.api.close()

    def _scan(self, now: float) -> tuple[list[Sighting], float]:
        """What is due now, and when the next will be."""
        sightings = self._view.roster.sightings.values()
        if self._answered or self._failed:
            uids = {sighting.lease.uid for sighting in sightings}
            self._answered = {uid: v for uid, v in self._answered.items() if uid in uids}
            self._failed &= uids
        due, next_due_at = [], math.inf
        for sighting in sightings:
            lease = sighting.lease
            if self._rule.is_due(sighting, now):
                if self._answered.get(lease.uid, 0) < lease.version:
                    due.append(sighting)
            elif self._rule.witnessed(sighting):
                next_due_at = min(next_due_at, self._rule.lapses_at(sighting))
        return due, next_due_at

    async def _sweep(self, due: list[Sighting]) -> None:
        # In a random order, collectors seldom meet. What failed before goes last, so that a Lease
        # which the API will not delete holds up no other.
        random.shuffle(due)
        due.sort(key=lambda sighting: sighting.lease.uid in self._failed)
        began_at, deleted_before = monotonic(), self.results["deleted"]
        queue, summed_up = iter(due), len(due) > MOST_LINES
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self._concurrency, len(due))):
                    workers.create_task(self._work(queue, summed_up))
        finally:
            if summed_up and (deleted := self.results["deleted"] - deleted_before):
                log.info(
                    "deleted %s in %.1fs: each was expired or invalid, and not being renewed",
                    plural(deleted, "Lease"),
                    monotonic() - began_at,
                    extra={"event": "deleted"},
                )

    async def _work(self, queue: Iterator[Sighting], summed_up: bool) -> None:
        for judged in queue:
            async with self._slots:
                now = self.turn()
                if now < self._resume_at or not self.active:
                    return
                # It may have been renewed or deleted since the scan.
                sighting = self._view.roster.sightings.get(judged.lease.name)
                if sighting is None or not self._rule.is_due(sighting, now):
                    continue
                result = await self._delete(sighting)
            self.results[result] += 1
            if result == "deleted" and not summed_up:
                self._log("deleted", "deleted", sighting)

    async def _delete(self, sighting: Sighting) -> str:
        lease = sighting.lease
        try:
            result, gone = "deleted", await self._leases.delete(lease)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                self._failed.add(lease.uid)
                self._back_off(error)
                return "failed"
            gone = error.status == HTTPStatus.NOT_FOUND
            result = "gone" if gone else "changed"
        if gone:
            self._viewer.note_own_deletion(lease)
        else:
            self._answered[lease.uid] = lease.version
        self._trouble.succeeded()
        return result

    def _back_off(self, error: ApiError) -> None:
        # Unlike a renewal, a deletion can afford to wait for longer than an interval.
        asked = min(error.retry_after or 0, _LONGEST_RETRY_AFTER_INTERVALS * self._interval)
        delay = max(self._trouble.failed(error), asked)
        self._resume_at = max(self._resume_at, monotonic() + delay)

    async def _pretend(self, due: list[Sighting]) -> None:
        for sighting in due:
            self._answered[sighting.lease.uid] = 2**63  # Once, whatever edits follow.
            self.results["dry_run"] += 1
            self._log("dry run: would delete", "dry_run", sighting)
            await asyncio.sleep(0)

    def _log(self, action: str, event: str, sighting: Sighting) -> None:
        now, lease = monotonic(), sighting.lease
        if sighting.valid:
            age = format_age(now - sighting.renewed_at)
            reason = (
                f"expired, last renewed {age} ago, duration {format_duration(lease.duration or 0)}"
            )
        else:
            age = format_age(now - sighting.created_at)
            reason = f"invalid (no readable renewTime or duration), created {age} ago"
        extra = {"event": event, "lease": lease.name}
        log.info("%s Lease %s: %s", action, name_and_host(lease), reason, extra=extra)
