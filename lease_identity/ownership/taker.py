"""The part that one `Group` plays in its holder's keeper."""

import asyncio
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Lease
from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.keeper import DRAINING, Keeper
from lease_identity.ownership.rules.routing import Routes
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import plural
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.store import LeaseStore, Progress

_LEAVE_SECONDS = 1.5  # If the roster is not written by then, the others take us out of it.
# But if all leave together, nobody does, and the next member waits for the term to run out.
# So a member tries this much longer while it only loses races, because then the API answers.
_RACE_SECONDS = 3.5


class KeyTaker(Runnable):
    """It is the follower of its Group's view."""

    name = "keys"

    def __init__(
        self,
        keeper: Keeper,
        is_stopped: Callable[[], bool],
        grace: float | None,
        patience: float | None,
    ) -> None:
        """At the end, it waits for open claims for as long as `patience`. None is forever."""
        super().__init__(keeper.interval)
        self.keeper = keeper
        announcement = keeper.announcement
        self.holdings = Holdings(
            timing.GRACE * self.interval if grace is None else grace,
            timing.HANDOVER * self.interval,
            lambda: announcement.draining or is_stopped(),
            keeper.wake,
            keeper.holdings,
        )
        self._patience = math.inf if patience is None else patience
        self._reflector: Reflector | None = None
        self._leads = False

    def follow(self, reflector: Reflector) -> None:
        self._reflector = reflector

    def owner(self, key: str, routes: Routes) -> ObservedLease | None:
        """About ourselves, we know better than the Leases. Any thread may call this."""
        ours = routes.group.leases.get(self.keeper.lease_name)
        if self.holdings.has(key):
            return ours
        return None if (found := routes.owner(key)) is ours else found

    def why_no_share(self) -> str | None:
        """Why this member can take no key now. Any thread may call this."""
        if self.keeper.announcement.draining:
            return DRAINING
        if monotonic() <= (share := self.holdings.share).until and share.ranking.takes:
            return None
        return str(self.keeper.why_no_share or "a renewal is late")

    async def run(self) -> None:
        self.keeper.add(self.holdings)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._lead())
            try:
                while True:
                    self.mark_alive()
                    await self.keeper.stepped.wait()
            finally:  # At once, because the release of the Lease frees our keys.
                self.keeper.remove(self.holdings)

    async def _lead(self) -> None:
        assert self._reflector is not None
        view = self._reflector.views.named[0]
        async with self.keeper.turn:
            self._leads = True
            try:
                if view.store.progress.listed_at != -math.inf:
                    self.listed(view.store, monotonic())
                await self.keeper.run(view, self._reflector.restart)
            finally:
                self._leads = False

    def be_patient(self, seconds: float) -> None:
        """At the end, wait at least as long as a task with this time to finish may take."""
        self._patience = max(self._patience, seconds + self.holdings.margin)

    @property
    def longest_finish(self) -> float:
        return self._patience + self.holdings.margin + _LEAVE_SECONDS + _RACE_SECONDS

    async def finish(self, hurry: Future[None]) -> None:
        keeper, holdings, began_at = self.keeper, self.holdings, monotonic()
        keeper.step_soon()
        hurry.add_done_callback(lambda _: keeper.wake())
        await self._until(lambda: hurry.done() or not holdings.is_busy(monotonic()), self._patience)
        if count := sum(holdings.count_claims().values()):
            log.warning(
                "the Group has waited %s for the claims on %s; they are lost now",
                format_duration(round(monotonic() - began_at)),
                plural(count, "key"),
                extra={"event": "claims_cut_short"},
            )
            holdings.revoke_all()
        await self._until(lambda: not holdings.is_busy(monotonic()), holdings.margin)

        def has_left() -> bool:
            return keeper.is_wanted or not keeper.protocol.is_in_roster

        await self._until(has_left, _LEAVE_SECONDS)
        await self._until(
            lambda: has_left() or hurry.done() or not keeper.has_lost_a_race, _RACE_SECONDS
        )

    async def _until(self, is_done: Callable[[], bool], seconds: float) -> None:
        ends_at = monotonic() + seconds
        while not is_done() and monotonic() < ends_at:
            await self.keeper.stepped.wait(ends_at)

    # The follower of the view

    @property
    def is_waiting(self) -> bool:
        return not self.holdings.share.ranking.takes or self.keeper.protocol.awaits_keys

    def changed(self, names: Iterable[str], store: LeaseStore, now: float) -> None:
        if self._leads:
            protocol, names = self.keeper.protocol, [*names]
            before = [*map(protocol.summary_of, names)]
            protocol.changed(names, store, now)
            if [*map(protocol.summary_of, names)] != before:
                self._step_if_used()

    def watched(self, lease: Lease, now: float) -> None:
        if self._leads:
            self.keeper.protocol.watched(lease, now)

    def listed(self, store: LeaseStore, now: float) -> None:
        if self._leads:
            self.keeper.protocol.listed(store, now)
            self._step_if_used()

    def list_failed(self, now: float) -> None:
        if self._leads:
            self.keeper.protocol.list_failed(now)
            self._step_if_used()

    def next_list_at(self, progress: Progress) -> float:
        return self.keeper.protocol.next_list_at(progress) if self._leads else math.inf

    def _step_if_used(self) -> None:
        if self.keeper.is_used:
            self.keeper.step_soon()
