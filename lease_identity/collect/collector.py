"""Deletes the Leases of one group that are due. Every `run` does this, with no leader."""

import asyncio
import math
import random
from collections.abc import Iterator
from http import HTTPStatus

from lease_identity.core import timing
from lease_identity.core.collection import AnsweredDeletions, CollectionRule
from lease_identity.core.durations import format_age, format_duration
from lease_identity.core.group_views import Deleted
from lease_identity.core.settings import CollectorSettings, GcMode
from lease_identity.core.state import ObservedLease
from lease_identity.core.text import plural
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient, page_deadline
from lease_identity.manager.descriptors import most_deletions
from lease_identity.manager.retries import RetryTracker
from lease_identity.manager.runnable import Runnable, Signal, log, sleep_until
from lease_identity.watch.membership_log import MOST_LINES, log_fields, name_and_place
from lease_identity.watch.reflector import Reflector, rest_after_scan

_RESULTS = ("deleted", "gone", "changed", "failed", "dry_run")


class Collector(Runnable):
    name = "collector"

    def __init__(
        self,
        cluster: Cluster,
        settings: CollectorSettings,
        rule: CollectionRule,
        reflector: Reflector,
        group: str,
        beat: Signal,
        slots: asyncio.Semaphore,
    ) -> None:
        """`slots` limits the deletions in flight, across all groups of an instance."""
        super().__init__(reflector.interval)
        self.namespace = reflector.scope.namespace
        self.group = group
        self.results = dict.fromkeys(_RESULTS, 0)
        self.mode = settings.mode
        self._wanted_concurrency = settings.concurrency
        self._concurrency = min(settings.concurrency, most_deletions())
        self._rule = rule
        self._reflector = reflector
        self._view = reflector.views[group]
        deadline = page_deadline(self.interval)
        self._leases = LeaseClient(cluster, self.namespace, deadline, self._concurrency)
        self._beat = beat
        self._slots = slots
        self._retries = RetryTracker("delete expired Leases", self.interval)
        self._answered = AnsweredDeletions(self._view)
        self._failed: set[str] = set()  # By uid.
        self._reported: set[str] = set()  # By uid, so a dry run reports a Lease only once.
        self._resume_at = -math.inf

    @property
    def active(self) -> bool:
        return self.mode is not GcMode.OFF and self._rule.active(self._view, monotonic())

    def describe(self) -> list[str]:
        return [f"collection {self.mode}"]

    def forecast(self, observed: ObservedLease, now: float) -> float | None:
        """When this collector will delete the Lease if nothing changes; None if it never will."""
        expected_at = self._rule.expected_at(observed, now)
        return expected_at if self.mode is GcMode.ON and expected_at != math.inf else None

    async def run(self) -> None:
        if self._concurrency < self._wanted_concurrency and self.mode is GcMode.ON:
            log.warning(
                "deleting at most %d Leases at a time, not %d; for more, raise ulimit -n",
                self._concurrency,
                self._wanted_concurrency,
                extra={"event": "connection_limit"},
            )
        while True:
            now = self.mark_alive()
            due, next_due_at = self._scan(now) if self.active else ([], math.inf)
            if not due:
                # A Lease becomes due only when it expires or when we renew our own.
                await self._beat.wait(min(next_due_at, now + self.interval))
            elif self.mode is GcMode.DRY_RUN:
                await self._report_dry_run(due)
            else:
                await self._sweep(due)
                await sleep_until(self._resume_at)
            await rest_after_scan(self._view, now)

    async def close(self) -> None:
        await self._leases.api.close()

    def _scan(self, now: float) -> tuple[list[ObservedLease], float]:
        """The Leases that are due now, and the time when the next one will be due."""
        leases = self._view.store.leases.values()
        self._answered.forget_outdated()
        if self._failed or self._reported:
            uids = {observed.lease.uid for observed in leases}
            self._failed &= uids
            self._reported &= uids
        due, next_due_at = [], math.inf
        for observed in leases:
            lease = observed.lease
            if self._rule.is_due(observed, now):
                if lease not in self._answered and lease.uid not in self._reported:
                    due.append(observed)
            elif self._rule.witnessed(observed):
                next_due_at = min(next_due_at, self._rule.deletable_at(observed))
        return due, next_due_at

    async def _sweep(self, due: list[ObservedLease]) -> None:
        # In a random order, collectors rarely try the same Lease. Those that failed before go last,
        # so that a Lease that the API refuses to delete does not delay the others.
        random.shuffle(due)
        due.sort(key=lambda observed: observed.lease.uid in self._failed)
        began_at, deleted_before = monotonic(), self.results["deleted"]
        queue, summarized = iter(due), len(due) > MOST_LINES
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self._concurrency, len(due))):
                    workers.create_task(self._work(queue, summarized))
        finally:
            if summarized and (deleted := self.results["deleted"] - deleted_before):
                log.info(
                    "deleted %s in %.1fs: each was expired or invalid, and not being renewed",
                    plural(deleted, "Lease"),
                    monotonic() - began_at,
                    extra={"event": "deleted"},
                )

    async def _work(self, queue: Iterator[ObservedLease], summarized: bool) -> None:
        for judged in queue:
            async with self._slots:
                now = self.mark_alive()
                if now < self._resume_at or not self.active:
                    return
                # It may have been renewed or deleted since the scan.
                observed = self._view.store.leases.get(judged.lease.name)
                if observed is None or not self._rule.is_due(observed, now):
                    continue
                result = await self._delete(observed)
            self.results[result] += 1
            if result == "deleted" and not summarized:
                self._log("deleted", "deleted", observed)

    async def _delete(self, observed: ObservedLease) -> str:
        lease = observed.lease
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
            self._reflector.apply_own(Deleted(lease.name, lease.version))
        else:
            self._answered.add(lease, monotonic())
        self._retries.succeeded()
        return result

    def _back_off(self, error: ApiError) -> None:
        # Unlike a renewal, a deletion can afford to wait for longer than an interval.
        asked = min(error.retry_after or 0, timing.LONGEST_RETRY_AFTER * self.interval)
        delay = max(self._retries.failed(error), asked)
        self._resume_at = max(self._resume_at, monotonic() + delay)

    async def _report_dry_run(self, due: list[ObservedLease]) -> None:
        for observed in due:
            self._reported.add(observed.lease.uid)
            self.results["dry_run"] += 1
            self._log("dry run: would delete", "dry_run", observed)
            await asyncio.sleep(0)

    def _log(self, action: str, event: str, observed: ObservedLease) -> None:
        now, lease = monotonic(), observed.lease
        if observed.valid:
            age, duration = now - observed.renewal.at, format_duration(lease.duration or 0)
            reason = f"expired, last renewed {format_age(age)} ago, duration {duration}"
        else:
            age = now - observed.created_at
            reason = f"invalid (no readable renewTime or duration), created {format_age(age)} ago"
        extra = log_fields(event, lease)
        log.info("%s Lease %s: %s", action, name_and_place(lease), reason, extra=extra)
