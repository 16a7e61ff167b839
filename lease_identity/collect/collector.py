"""Deletes the Leases that are due, in every group. Every `run` does this, with no leader."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lease_identity.collect.rules import AnsweredDeletions, CollectionRule
from lease_identity.collect.settings import CollectorSettings, GcMode
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient, delete_if_unchanged
from lease_identity.kube.resources import page_deadline
from lease_identity.kube.retries import RetryTracker, Sweeper
from lease_identity.kube.rules import Deleted
from lease_identity.lease.durations import format_age, format_duration
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, monotonic, sleep_until
from lease_identity.runtime.limits import most_deletions
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.runtime.text import plural
from lease_identity.view.log_lines import MOST_LINES, lease_fields, name_and_place
from lease_identity.view.reflector import Reflector, rest_after_scan
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.view import View
from lease_identity.view.trials import passes_trial

_NO_RESULTS = dict.fromkeys(("deleted", "gone", "changed", "failed", "dry_run"), 0)

_ACTIVE = Series(
    "gc_active", "1 while collection is on, our own Lease is on time and the view is current."
)
_DELETIONS = Series("gc_deletions_total", "Attempts to delete a Lease that was due.", by="result")


class _Due(NamedTuple):
    view: View
    observed: ObservedLease


class Collector(Runnable):
    name = "collector"

    def __init__(
        self,
        cluster: Cluster,
        settings: CollectorSettings,
        rule: CollectionRule,
        reflector: Reflector,
        beat: Signal,
        on_deleted: Callable[[View, Lease, str], None] | None = None,
    ) -> None:
        super().__init__(reflector.interval)
        self.mode = settings.gc
        self._wanted_concurrency = settings.gc_concurrency
        self._concurrency = min(settings.gc_concurrency, most_deletions())
        self._rule = rule
        self._reflector = reflector
        self._views = reflector.views
        deadline = page_deadline(self.interval)
        self._leases = LeaseClient(cluster, None, deadline, self._concurrency)
        self._beat = beat
        self._on_deleted = on_deleted
        self._results: WeakKeyDictionary[View, Counter[str]] = WeakKeyDictionary()
        self._deleted = 0
        self._retries = RetryTracker("delete expired Leases", self.interval)
        self._sweeper = Sweeper(
            self._retries, self._concurrency, timing.LONGEST_RETRY_AFTER * self.interval
        )
        self._answered = AnsweredDeletions(self._views.progress)
        self._reported: set[str] = set()  # By uid, so a dry run reports a Lease only once.

    def is_active(self, view: View) -> bool:
        return self.mode is not GcMode.OFF and self._rule.active(view, monotonic())

    def samples(self) -> Iterator[Sample]:
        for view in self._views:
            yield _ACTIVE, (labels := labels_of(*view.key)), self.is_active(view)
            yield _DELETIONS, labels, _NO_RESULTS | self._results.get(view, {})

    def describe(self) -> list[str]:
        return [f"collection {self.mode}"]

    def forecast(self, view: View, observed: ObservedLease, now: float) -> float | None:
        """When this collector will delete the Lease if nothing changes; None if it never will."""
        expected_at = self._rule.for_group(view).expected_at(observed, now)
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
            due, next_due_at = self._scan(now)
            if not due:
                # A Lease becomes due only when it expires or when we renew our own.
                await self._beat.wait(min(next_due_at, now + self.interval))
            elif self.mode is GcMode.DRY_RUN:
                await self._report_dry_run(due)
            else:
                await self._sweep(due)
                await sleep_until(self._sweeper.resume_at)
            await rest_after_scan(self._views, now)

    async def close(self) -> None:
        await self._leases.api.close()

    def _scan(self, now: float) -> tuple[list[_Due], float]:
        """The Leases that are due now, and the time when the next one will be due."""
        self._answered.forget_outdated()
        if self._sweeper.failed or self._reported:
            uids = {each.lease.uid for view in self._views for each in view.store.leases.values()}
            self._sweeper.failed &= uids
            self._reported &= uids
        due, next_due_at = [], math.inf
        for view in filter(self.is_active, self._views):
            rule = self._rule.for_group(view)
            for observed in view.store.leases.values():
                lease = observed.lease
                if (deletable_at := rule.deletable_at(observed)) >= now:
                    if deletable_at < next_due_at and rule.was_silent(observed):
                        next_due_at = deletable_at
                elif lease in self._answered or lease.uid in self._reported:
                    continue
                elif rule.is_due(observed, now):
                    due.append(_Due(view, observed))
        return due, next_due_at

    async def _sweep(self, due: list[_Due]) -> None:
        began_at, deleted_before = monotonic(), self._deleted
        summarized = len(due) > MOST_LINES
        try:
            await self._sweeper.sweep(
                due,
                uid_of=lambda each: each.observed.lease.uid,
                send=partial(self._collect, summarized=summarized),
            )
        finally:
            if summarized and (deleted := self._deleted - deleted_before):
                log.info(
                    "deleted %s in %.1fs: each was expired or invalid, and not being renewed",
                    plural(deleted, "Lease"),
                    monotonic() - began_at,
                    extra={"event": "deleted"},
                )

    async def _collect(self, due: _Due, summarized: bool) -> None:
        now, view = self.mark_alive(), due.view
        # It may have been renewed or deleted since the scan.
        observed = view.store.leases.get(due.observed.lease.name)
        if observed is None or not self.is_active(view):
            return
        if not self._rule.for_group(view).is_due(observed, now):
            return
        if not await passes_trial(self._leases, self._reflector, view, observed):
            return
        try:
            self._count(view, result := await self._delete(observed.lease))
        except ApiError:
            self._count(view, "failed")
            raise
        if result == "deleted":
            self._deleted += 1
            if self._on_deleted is not None:
                self._on_deleted(view, observed.lease, _why_due(observed))
            if not summarized:
                self._log("deleted", "deleted", observed)

    async def _delete(self, lease: Lease) -> str:
        result = await delete_if_unchanged(self._leases, lease)
        if result in ("deleted", "gone"):
            self._reflector.apply_deletion(
                Deleted(lease.namespace, lease.name, lease.resource_version)
            )
        else:
            self._answered.add(lease, monotonic())
        self._retries.succeeded()
        return "deleted" if result == "deleting" else result

    def _count(self, view: View, result: str) -> None:
        self._results.setdefault(view, Counter())[result] += 1

    async def _report_dry_run(self, due: list[_Due]) -> None:
        for view, observed in due:
            self._reported.add(observed.lease.uid)
            self._count(view, "dry_run")
            self._log("dry run: would delete", "dry_run", observed)
            await asyncio.sleep(0)

    def _log(self, action: str, event: str, observed: ObservedLease) -> None:
        name = name_and_place(observed.lease, self._views.scope)
        extra = lease_fields(event, observed.lease)
        log.info("%s Lease %s: %s", action, name, _why_due(observed), extra=extra)


def _why_due(observed: ObservedLease) -> str:
    if observed.valid:
        age = format_age(monotonic() - observed.renewal.at)
        duration = format_duration(observed.lease.duration or 0)
        return f"expired, last renewed {age} ago, duration {duration}"
    age = format_age(monotonic() - observed.created_at)
    return f"invalid (no readable renewTime or duration), created {age} ago"
