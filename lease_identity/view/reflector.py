"""Keeps the views of a scope up to date: one watch, and LISTs that start it and correct it."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from functools import partial
from http import HTTPStatus

from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.rules import Write
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.resources import Batch, BrokenWatch, page_deadline
from lease_identity.kube.retries import RetryTracker
from lease_identity.kube.rules import Deleted
from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Lease
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable, run_until, run_until_first_ends
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.rules.groups import Follower, GroupViews
from lease_identity.view.rules.scope import Scope
from lease_identity.view.rules.snapshot import (
    Current,
    NotCurrent,
    Snapshot,
    explain_not_current,
    reason_of,
)
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

_LONGEST_BATCH_SECONDS = 0.1
_HANDOVER_BATCH_SECONDS = 0.03  # A key has no owner while an event waits.
_REST_SECONDS_PER_LEASE = 25e-6

_FEW_VIEWS = 16

_ABSENT = "; absent while the view is not current."
_LEASES = Series("leases", f"Leases in each state{_ABSENT}", by="state")
_ON_TIME = Series("on_time_leases", f"Leases no older than 2 intervals{_ABSENT}")
_OVERDUE = Series("max_overdue_seconds", f"How long ago the oldest expired Lease expired{_ABSENT}")
_VERSIONS = Series("versions", f"Different versions among the members that have not ended{_ABSENT}")
_LAST_JOIN = Series(
    "last_join_timestamp_seconds", "When the newest member joined, by its own clock."
)
_LAST_LOSS = Series(
    "last_loss_timestamp_seconds",
    "The last renewal of the latest member that went down without a clean stop, by its own clock.",
)
_CURRENT = Series("view_current", "1 while the view of the group is current.")
_LAST_SYNC = Series(
    "last_sync_timestamp_seconds", "When the view was last current, by the API server's clock."
)
_DISCOVERED = Series("discovered", "1 for a group that was discovered, and that no setting names.")
_ALL_CURRENT = Series(
    "all_groups_current", "1 while it is known which groups have Leases, and none is left out."
)


def _rounded(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds, 3)


async def rest_after_scan(views: Iterable[View], began_at: float) -> None:
    """However often a large view changes, scanning it takes only a limited share of the time."""
    leases = sum(len(view.store.leases) for view in views)
    await sleep_until(began_at + _REST_SECONDS_PER_LEASE * leases)


class Reflector(Runnable):
    name = "watch"

    def __init__(
        self,
        cluster: Cluster,
        scope: Scope,
        deadline: float | None = None,
        *,
        heartbeat: Heartbeat | None = None,
        follower: Follower | None = None,
        makes_trials: bool = False,
    ) -> None:
        """With a `heartbeat`, the views learn of each renewal, and so know whether writes work."""
        super().__init__(scope.renew_interval)
        self.scope = scope
        self.clock = cluster.clock
        renewals, holder = (heartbeat.renewals, heartbeat.own.holder) if heartbeat else (None, None)
        self.views = GroupViews(scope, renewals, holder, follower, makes_trials=makes_trials)
        self._follower = follower
        self._write_listeners = heartbeat.listeners if heartbeat else []
        self.list_retries = RetryTracker("list the Leases", self.interval)
        self.watch_retries = RetryTracker("watch the Leases", self.interval)
        self.listed = Signal()
        self.changed = Signal()
        deadline = deadline or page_deadline(self.interval)
        self._new_client = partial(LeaseClient, cluster, scope.read_namespace, deadline, sockets=2)
        self._leases = self._new_client()
        self._wake_lister = Signal()
        self._restart = asyncio.Event()
        self._list_wanted = False
        self._newest_listed = 0  # The highest resourceVersion of any Lease in the last LIST.
        self._unwatched_list_at = -math.inf  # When a LIST came that no watch has started from.
        self._watched_resource_version = 0  # The watch has sent everything up to this one.
        self._watch_opened_at = -math.inf

    @property
    def main_view(self) -> View:
        return self.views.named[-1]

    async def run(self) -> None:
        self._write_listeners.append(self._apply_write)
        try:
            while True:
                await run_until(self._restart, self._keep_watching(), self._keep_listing())
                self._unwatched_list_at = -math.inf
                await self._leases.api.reset()
        finally:
            self._write_listeners.remove(self._apply_write)

    def restart(self) -> None:
        """List and watch again at once, with new sockets. After an outage, old ones may hang."""
        self._restart.set()

    async def close(self) -> None:
        """It can still list afterwards, with new sockets."""
        leases, self._leases = self._leases, self._new_client()
        await leases.api.close()

    def describe(self) -> list[str]:
        scope, watched = self.scope, self.scope.description or "every Lease"
        if scope.all_groups:
            watched = f"the groups named {scope.only_name}" if scope.only_name else "all groups"
            watched += " in all namespaces" if scope.all_namespaces else ""
        return [
            *([f"namespace {scope.namespace}"] if scope.groups or scope.read_namespace else []),
            f"renew interval {format_duration(self.interval)}",
            f"watching {watched}",
        ]

    def why_not_ready(self) -> list[str]:
        """A discovered group does not count: one team's fault must not stop our own rollout."""
        if not self.views.named:
            outage = self.views.outage(monotonic())
            return [explain_not_current(outage)] if outage else []
        return [
            explain_not_current(snapshot, self.scope.label_of(view.key))
            for view in self.views.named
            if isinstance(snapshot := view.snapshot(monotonic()), NotCurrent)
            and snapshot.reason is not NotCurrentReason.TRIAL_FAILED  # That is a team's fault too.
        ]

    def samples(self) -> Iterator[Sample]:
        views, now = self.views, monotonic()
        if self.scope.all_groups:
            known = views.outage(now) is None and not views.left_out
            yield _ALL_CURRENT, labels_of(self.scope.read_namespace), known
        for view in views:
            labels, snapshot = labels_of(*view.key), view.snapshot(now)
            yield _CURRENT, labels, isinstance(snapshot, Current)
            yield _DISCOVERED, labels, view.discovered or None
            yield _LAST_SYNC, labels, _rounded(view.synced_time)
            if isinstance(snapshot, Current):
                counts = snapshot.counts()
                yield _LEASES, labels, counts.leases
                yield _ON_TIME, labels, counts.on_time
                yield _OVERDUE, labels, _rounded(counts.max_overdue)
                yield _VERSIONS, labels, len(counts.versions)
                yield _LAST_JOIN, labels, _rounded(counts.last_join)
                yield _LAST_LOSS, labels, _rounded(counts.last_loss)

    def apply_deletion(self, deleted: Deleted) -> None:
        """Show a deletion by this instance at once, before the watch sends it."""
        self.views.apply(deleted, self.clock.instant(), watched=False)
        self._after_own_change()

    def _apply_write(self, write: Write) -> None:
        self.views.own_write(write, self.clock.instant())
        self._after_own_change()

    def _after_own_change(self) -> None:
        self.changed.notify()
        self._wake_lister.notify()

    async def changes(
        self,
        views: Iterable[View],
        also: Callable[[], object] = lambda: None,
        *,
        every: float = math.inf,
        pause: float | None = None,
    ) -> AsyncGenerator[dict[View, Snapshot], None]:
        """Yield at once, when a view or `also()` may have changed, and after `every` seconds.

        `views` is read again each time. With a `pause`, this looks only that often.
        """
        seen, reasons, poll = None, [], timing.POLL * self.interval
        due_at = poll_at = -math.inf
        while True:
            now, chosen = monotonic(), [*views]
            if len(chosen) <= _FEW_VIEWS or now >= poll_at:  # This costs more than the rest.
                reasons, poll_at = [each.not_current_reason(now) for each in chosen], now + poll
            revisions = [each.store.revision for each in chosen]
            latest = chosen, revisions, self.views.outage(now), also()
            if (latest, reasons) != seen or now >= due_at:
                snapshots = {each: each.snapshot(now) for each in chosen}
                reasons = [*map(reason_of, snapshots.values())]
                seen, due_at = (latest, reasons), now + every
                yield snapshots
                await rest_after_scan(chosen, now)
            elif pause is None:
                await self.changed.wait(min(due_at, now + poll))
            if pause is not None:
                await asyncio.sleep(pause)

    # LIST

    async def list_once(self) -> None:
        self.views.begin_list(monotonic())
        resource_version = newest = 0
        async for leases, resource_version in self._leases.pages(self.scope.selector):  # noqa: B007
            self.mark_alive()
            self.views.add_listed(leases, self.clock.instant())
            newest = max([newest, *(lease.resource_version for lease in leases)])
        self.views.end_list(resource_version, self.clock.instant())
        self._newest_listed = newest
        self._unwatched_list_at = monotonic()
        self._list_wanted = False
        self.listed.notify()
        self.changed.notify()

    async def _keep_listing(self) -> None:
        while True:
            self.mark_alive()
            try:
                await self.list_once()
            except ApiError as error:
                self.views.list_failed(monotonic(), str(error))
                await asyncio.sleep(self.list_retries.failed(error))
                continue
            self.list_retries.succeeded()
            await asyncio.sleep(timing.LIST_PAUSE * self.interval)
            while not self._list_wanted and (due := self.views.next_list_at()) > monotonic():
                await self._wake_lister.wait(min(due, monotonic() + self.interval))

    async def _fresh_list_resource_version(self) -> int:
        """A watch that starts from this version leaves no hole in the view."""
        while monotonic() - self._unwatched_list_at > timing.CURRENT * self.interval:
            self._list_wanted = True
            self._wake_lister.notify()
            await self.listed.wait()
        self._unwatched_list_at = -math.inf
        return self.views.progress.listed_resource_version

    # Watch

    async def _keep_watching(self) -> None:
        """Start again from a LIST whenever the watch cannot go on from where it is."""
        while True:
            self._watched_resource_version = await self._fresh_list_resource_version()
            began_at, self._watch_opened_at = monotonic(), -math.inf
            ends = self._watch_until_gone(), self._until_stalled(), self._until_restored()
            await run_until_first_ends(*ends)
            await sleep_until(began_at + timing.WATCH_PAUSE * self.interval)

    async def _watch_until_gone(self) -> None:
        """Watch, and resume after each break. Return when the server has dropped our version."""
        while True:
            next_at = monotonic() + timing.WATCH_PAUSE * self.interval
            try:
                async with self._leases.watch(
                    self.scope.selector, self._watched_resource_version
                ) as stream:
                    # This is not yet a recovery: the first event may be an error, or never come.
                    self._watch_opened_at = monotonic()
                    async for batch in stream:
                        await self._apply(batch)
            except BrokenWatch:
                pass  # It goes on from the last event.
            except ApiError as error:
                if error.status == HTTPStatus.GONE:
                    return
                next_at = max(next_at, monotonic() + self.watch_retries.failed(error))
            await sleep_until(next_at)

    async def _apply(self, batch: Batch[Lease]) -> None:
        self._watched_resource_version = batch.resource_version
        if not batch.events:
            return
        self.watch_retries.succeeded()
        at = self.clock.instant()
        for event in batch.events:
            self.views.apply(event, at)
        self.changed.notify()
        # Renewals cost much less in batches. Deletions cannot wait, or collectors repeat them.
        if not any(isinstance(event, Deleted) for event in batch.events):
            await self._rest(len(batch.events))

    async def _rest(self, events: int) -> None:
        if self._follower is None:
            await asyncio.sleep(min(_LONGEST_BATCH_SECONDS, timing.EVENT_BATCH * self.interval))
            return
        ends_at = monotonic() + min(_HANDOVER_BATCH_SECONDS, timing.EVENT_BATCH * self.interval)
        await sleep_until(ends_at)
        # After a join, every member reports. If we woke up late, the CPU is short, and is better
        # spent on our own report than on reports that we do not wait for.
        if not self._follower.is_waiting:
            extra = (monotonic() - ends_at) * (events - 1)
            await asyncio.sleep(min(extra, timing.BUSY_EVENT_BATCH * self.interval))

    async def _until_stalled(self) -> None:
        """Return if a LIST shows a change and the watch sends nothing, as on a half-open socket."""
        patience = timing.WATCH_STALLED * self.interval
        while True:
            await self.listed.wait(monotonic() + patience)
            if self.list_retries.error is not None:
                continue
            if self._newest_listed > (resource_version := self._watched_resource_version):
                await asyncio.sleep(patience)
                if self._watched_resource_version == resource_version:
                    log.debug("the watch has stalled; starting a new one")
                    if self._watch_seems_open():
                        self.watch_retries.failed(ApiError("the watch delivers no events"))
                    return
            elif self._watch_seems_open(timing.WATCH_PROVEN * self.interval):
                self.watch_retries.succeeded()

    async def _until_restored(self) -> None:
        """Return if a LIST is older than what we knew before it was sent.

        Then etcd was restored from a backup, and the watch is waiting for versions in the future.
        """
        known = self._watched_resource_version
        while True:
            await self.listed.wait()
            if (listed := self.views.progress.listed_resource_version) < known:
                return
            known = max(self._watched_resource_version, listed)

    def _watch_seems_open(self, seconds: float = 0) -> bool:
        return self.watch_retries.failed_at < self._watch_opened_at < monotonic() - seconds
