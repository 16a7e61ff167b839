"""Keeps the views of a scope up to date: one watch, and LISTs that start it and correct it."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Collection, Iterable
from http import HTTPStatus

from lease_identity.hold.heartbeat import Heartbeat, Write
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient, page_deadline
from lease_identity.kube.resources import Batch
from lease_identity.kube.retries import RetryTracker
from lease_identity.kube.rules import Deleted
from lease_identity.lease.durations import format_duration
from lease_identity.ownership.rules import OwnershipRule
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.view.rules.groups import Event, GroupViews
from lease_identity.view.rules.scope import Scope
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

_LONGEST_BATCH_SECONDS = 0.1
_REST_SECONDS_PER_LEASE = 25e-6


async def rest_after_scan(views: Iterable[View], began_at: float) -> None:
    """However often a large view changes, scanning it takes only a limited share of the time."""
    leases = sum(len(view.store.leases) for view in views)
    await sleep_until(began_at + _REST_SECONDS_PER_LEASE * leases)


class Reflector(Runnable):
    name = "watch"

    def __init__(self, cluster: Cluster, views: GroupViews, deadline: float | None = None) -> None:
        super().__init__(views.scope.renew_interval)
        self.scope = views.scope
        self.clock = cluster.clock
        self.views = views
        self.list_retries = RetryTracker("list the Leases", self.interval)
        self.watch_retries = RetryTracker("watch the Leases", self.interval)
        self.listed = Signal()
        self.changed = Signal()
        deadline = deadline or page_deadline(self.interval)
        self._leases = LeaseClient(cluster, self.scope.read_namespace, deadline, sockets=2)
        self._wake_lister = Signal()
        self._list_wanted = False
        self._listed_version = 0
        self._newest_listed = 0  # The highest resourceVersion of any Lease in the last LIST.
        self._unwatched_list_at = -math.inf  # When a LIST came that no watch has started from.
        self._watched_version = 0  # The watch has sent everything up to this one.
        self._watch_opened_at = -math.inf

    @property
    def main_view(self) -> View:
        return self.views.named[-1]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_watching())
            await self._keep_listing()

    async def close(self) -> None:
        await self._leases.api.close()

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
        if self.views.named:
            return [*filter(None, map(self.why_not_current, self.views.named))]
        return [*filter(None, [self.why_groups_unknown()])]

    def why_groups_unknown(self) -> str | None:
        if (reason := self.views.outage(monotonic())) is None:
            return None
        return f"the view is not current: {self.explain(None, reason)}"

    def why_not_current(self, view: View) -> str | None:
        if (reason := view.not_current_reason(monotonic())) is None:
            return None
        group = self.scope.label_of(view.key)
        return f"the view of group {group} is not current: {self.explain(view, reason)}"

    def explain(self, view: View | None, reason: NotCurrentReason) -> str:
        return f"{reason} ({cause})" if (cause := self.cause_of(view, reason)) else reason

    def cause_of(self, view: View | None, reason: NotCurrentReason) -> ApiError | str | None:
        """The error of the last LIST or dry run, or how the clocks disagree."""
        if reason in (NotCurrentReason.UNLISTED, NotCurrentReason.SILENT):
            return self.list_retries.error
        if view is not None and reason is NotCurrentReason.REFUSED_THERE:
            return view.witness.problem if view.witness else None
        return view.doubt if view is not None and reason is NotCurrentReason.CLOCKS else None

    def apply_own(self, event: Event) -> None:
        """Show a write or deletion of this instance at once, before the watch sends it."""
        self.views.apply(event, self.clock.instant(), watched=False)
        self.changed.notify()
        if self.views.next_list_at() <= monotonic():
            self._wake_lister.notify()

    async def changes(
        self, view: View | None, also: Callable[[], object] = lambda: None
    ) -> AsyncGenerator[None, None]:
        """Yield at once, and then whenever the view or `also()` may have changed.

        With no `view`, this follows all groups.
        """
        seen = None
        while True:
            now = monotonic()
            views: Collection[View] = [view] if view else [*self.views]
            states = [(each, each.store.revision, each.not_current_reason(now)) for each in views]
            if (latest := (states, self.views.outage(now), also())) == seen:
                await self.changed.wait(now + timing.POLL * self.interval)
                continue
            seen = latest
            yield
            await rest_after_scan(views, now)

    # LIST

    async def list_once(self) -> None:
        self.views.begin_list(monotonic())
        version = newest = 0
        async for leases, version in self._leases.pages(self.scope.selector):  # noqa: B007
            self.mark_alive()
            self.views.add_listed(leases, self.clock.instant())
            newest = max([newest, *(lease.resource_version for lease in leases)])
        self.views.end_list(version, self.clock.instant())
        self._listed_version, self._newest_listed = version, newest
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
                self.views.list_failed(monotonic())
                await asyncio.sleep(self.list_retries.failed(error))
                continue
            self.list_retries.succeeded()
            await asyncio.sleep(timing.LIST_PAUSE * self.interval)
            while not self._list_wanted and (due := self.views.next_list_at()) > monotonic():
                await self._wake_lister.wait(min(due, monotonic() + self.interval))

    async def _fresh_list_version(self) -> int:
        """A watch that starts from this version leaves no hole in the view."""
        while monotonic() - self._unwatched_list_at > timing.CURRENT * self.interval:
            self._list_wanted = True
            self._wake_lister.notify()
            await self.listed.wait()
        self._unwatched_list_at = -math.inf
        return self._listed_version

    # Watch

    async def _keep_watching(self) -> None:
        """Start again from a LIST whenever the watch cannot go on from where it is."""
        while True:
            self._watched_version = await self._fresh_list_version()
            began_at, self._watch_opened_at = monotonic(), -math.inf
            async with asyncio.TaskGroup() as group:
                ends = self._watch_until_gone(), self._until_stalled(), self._until_restored()
                tasks = [group.create_task(end) for end in ends]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
            await sleep_until(began_at + timing.WATCH_PAUSE * self.interval)

    async def _watch_until_gone(self) -> None:
        """Watch, and resume after each break. Return when the server has dropped our version."""
        while True:
            next_at = monotonic() + timing.WATCH_PAUSE * self.interval
            try:
                async with self._leases.watch(self.scope.selector, self._watched_version) as stream:
                    # This is not yet a recovery: the first event may be an error, or never come.
                    self._watch_opened_at = monotonic()
                    async for batch in stream:
                        await self._apply(batch)
            except ApiError as error:
                if error.status == HTTPStatus.GONE:
                    return
                next_at = max(next_at, monotonic() + self.watch_retries.failed(error))
            await sleep_until(next_at)

    async def _apply(self, batch: Batch) -> None:
        self._watched_version = batch.version
        if not batch.events:
            return
        self.watch_retries.succeeded()
        at = self.clock.instant()
        for event in batch.events:
            self.views.apply(event, at)
        self.changed.notify()
        # Renewals cost much less in batches. Deletions cannot wait, or collectors repeat them.
        if not any(isinstance(event, Deleted) for event in batch.events):
            await asyncio.sleep(min(_LONGEST_BATCH_SECONDS, timing.EVENT_BATCH * self.interval))

    async def _until_stalled(self) -> None:
        """Return if a LIST shows a change and the watch sends nothing, as on a half-open socket."""
        patience = timing.WATCH_STALLED * self.interval
        while True:
            await self.listed.wait(monotonic() + patience)
            if self.list_retries.error is not None:
                continue
            if self._newest_listed > (version := self._watched_version):
                await asyncio.sleep(patience)
                if self._watched_version == version:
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
        known = self._watched_version
        while True:
            await self.listed.wait()
            if self._listed_version < known:
                return
            known = max(self._watched_version, self._listed_version)

    def _watch_seems_open(self, seconds: float = 0) -> bool:
        return self.watch_retries.failed_at < self._watch_opened_at < monotonic() - seconds


class HolderReflector(Reflector):
    """Its views learn of each renewal, and so know whether the API accepts writes."""

    def __init__(
        self, cluster: Cluster, heartbeat: Heartbeat, scope: Scope, *, may_take_keys: bool = False
    ) -> None:
        claim, rule = heartbeat.claim, None
        if may_take_keys:
            rule = OwnershipRule(claim.settings.group, claim.name, claim.holder, heartbeat.interval)
        super().__init__(cluster, GroupViews(scope, heartbeat.renewals, claim.holder, rule))
        self._heartbeat = heartbeat

    async def run(self) -> None:
        self._heartbeat.listeners.append(self._apply_write)
        try:
            await super().run()
        finally:
            self._heartbeat.listeners.remove(self._apply_write)

    def _apply_write(self, write: Write) -> None:
        if (rule := self.views.ownership) is not None:
            rule.wrote(write.lease, write.replaced, write.sent_at, monotonic())
        self.apply_own(write.lease)
