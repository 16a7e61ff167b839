"""Holds one Lease: writes it once per interval, and releases it at exit.

This is not a lock and gives no fencing. A Lease shows only that its holder's writes reach the API.
"""

import math
import random
import uuid
from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from lease_identity.hold.probe import Prober
from lease_identity.hold.rules import Claim, HolderState, Renewals, make_claim, next_beat
from lease_identity.hold.settings import HolderSettings, ProbeSettings
from lease_identity.hold.stats import make_meter
from lease_identity.hold.writes import Creation, release, write_note
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.down_note import PROBE_FAILED, DownNote
from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Json, Lease, read_lease
from lease_identity.lease.profile import Profile
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Inbox, Signal, monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.text import printable
from lease_identity.view.rules.state import ObservedLease, State, observe

BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class Write(NamedTuple):
    """A renewal that has succeeded."""

    lease: Lease
    replaced: Lease | None  # None if it created the Lease.
    sent_at: float


def new_claim(settings: HolderSettings) -> Claim:
    return make_claim(settings, uuid.uuid4())


class Heartbeat(Runnable):
    name = "heartbeat"

    def __init__(self, cluster: Cluster, claim: Claim, probe: ProbeSettings | None) -> None:
        super().__init__(claim.settings.renew_interval)
        self.clock = cluster.clock
        self.claim = claim
        self.lease_name = claim.name
        self.prober = None if probe is None else Prober(probe, self.interval)
        self.renewals = Renewals(self.interval)
        self.retries = RetryTracker("renew the Lease", self.interval)
        self.attempts = Attempts()
        self.recreations = 0
        self.beat = Signal()
        self.announcement = Announcement(claim.settings.profile, self.interval)
        self.listeners: list[Callable[[Write], None]] = []  # A view may start after the heartbeat.
        self._meter = make_meter() if claim.settings.stats else None
        self._note_retries = RetryTracker(f"write the note {PROBE_FAILED}", self.interval)
        self._note_due_from = math.inf  # Infinite if there is no renewal that still needs a note.
        # A holder that recovers much later than the others is miscounted, and may be collected.
        cluster.limit_pauses(timing.LOGIN_PAUSE * self.interval)
        deadline = timing.REQUEST_DEADLINE * self.interval
        self._leases = LeaseClient(cluster, claim.settings.namespace, deadline)
        self._stored: Json | None = None  # The last version from the server that was ours.
        self._has_held = False
        self._creation = Creation(self._leases)
        self._other_holder: ObservedLease | None = None
        self._known_at = -math.inf  # When the last request that showed us the Lease was sent.

    @property
    def runnables(self) -> list[Runnable]:
        """This loop, and its probe if it has one."""
        return [self.prober, self] if self.prober else [self]

    def describe(self) -> list[str]:
        pod, meter = self.claim.settings.profile.pod, self._meter
        return [
            f"namespace {self.claim.settings.namespace}",
            f"Lease {self.claim.name}",
            *([f"pod {pod}"] if pod else []),
            *([f"stats of this {meter.scope} only"] if meter else []),
            f"renew interval {format_duration(self.interval)}",
            f"lease duration {format_duration(self.claim.settings.lease_duration)}",
        ]

    def why_not_ready(self) -> list[str]:
        if self.renewals.on_time(monotonic()):
            return []
        state, cause = self.renewals.state, "a renewal is late"
        if state is HolderState.DISPLACED:
            cause = "displaced by another process with the same stable id"
        elif state is HolderState.PAUSED and self.prober and self.prober.problem:
            cause = f"paused while the probe fails ({self.prober.problem})"
        elif (error := self.retries.error) is not None:
            cause = f"renewals are failing ({error})"
        elif state is HolderState.STARTING:
            cause = "it has not been written yet"
        return [f"our Lease is not on time: {cause}"]

    async def run(self) -> None:
        if self._meter and (server := self.claim.settings.profile.server_container):
            line = "the stats are those of this sidecar; it cannot see the container %s"
            log.warning(line, server, extra={"event": "sidecar_stats"})
        origin = monotonic()
        while True:
            began_at = self.mark_alive()
            if self.prober is not None and not self.prober.healthy:
                await self._pause(self.prober)
                origin = monotonic()
                continue
            try:
                await self._beat()
            except ApiError as error:
                wait = partial(sleep_until, self._count_failure(error, began_at))
            else:
                # A displaced process only reads. That sends no update, and proves no recovery.
                displaced = self.renewals.state is HolderState.DISPLACED
                self.retries.succeeded(quietly=displaced)
                next_at = next_beat(origin, began_at, self.interval, random.random())
                wait = partial(
                    sleep_until if displaced else self.announcement.wait_for_update, next_at
                )
            self.beat.notify()
            await wait()

    async def close(self) -> None:
        self.announcement.draining = True
        try:
            if self._has_held or self._creation.task:
                await release(self.claim, self._leases, self._stored, self._creation)
        finally:
            await self._leases.api.close()

    async def _pause(self, prober: Prober) -> None:
        """Wait for the probe's next answer, or write the note `ProbeFailed` if it is time to."""
        if prober.healthy is None:
            return await prober.answered.wait()
        self.renewals.paused()
        stale_at = self.renewals.latest + timing.LIVE * self.interval
        due_at = max(self._note_due_from, -math.inf if prober.failed_often_enough else stale_at)
        if monotonic() < due_at:
            return await prober.answered.wait(due_at)

        note = DownNote(PROBE_FAILED, prober.problem or "", ended=False)
        stored, self._stored = self._stored, None  # If the reply is lost, we must read it again.
        try:
            self._stored = await write_note(
                self._leases,
                self.claim.name,
                lambda lease: note if lease.holder == self.claim.holder else None,
                stored,
            )
        except ApiError as error:
            self._note_due_from = monotonic() + self._note_retries.failed(error)
        else:
            self._note_retries.succeeded()
            self._note_due_from = math.inf

    async def _beat(self) -> None:
        began_at = monotonic()
        if self._stored is not None:
            try:
                return await self._write(self._stored, began_at)
            except ApiError as error:
                if not is_changed_or_gone(error):
                    raise
            self._stored = None  # Edited, deleted, or written by a request whose reply we lost.
        elif self._creation.task is None and self.claim.settings.stable_id is None:
            return await self._write(None, began_at)  # The name is new, so no GET is needed.

        asked_at = monotonic()
        found = await self._leases.get(self.claim.name)
        if found is not None and self._yields_to(found):
            self._known_at = asked_at
            return self._step_back(read_lease(found))
        return await self._write(found, began_at)

    async def _write(self, stored: Json | None, began_at: float) -> None:
        profile, stats = self.announcement.profile, self._meter.read() if self._meter else None
        body = self.claim.renewal(stored, datetime.now(UTC), profile, stats)
        sent_at = monotonic()
        self._stored = await (self._leases.update(body) if stored else self._creation.create(body))
        if stored:
            self._creation.may_still_land = False

        extra = {"lease": self.claim.name}
        if self._other_holder is not None:
            log.info("took the Lease back", extra={"event": "taken_back", **extra})
        elif stored is None and self._has_held:
            self.recreations += 1
            log.warning(
                "our Lease was gone; created it again", extra={"event": "recreated", **extra}
            )
        self._has_held, self._other_holder, self._known_at = True, None, sent_at
        self.announcement.sent, self._note_due_from = profile, -math.inf
        now = monotonic()
        self.renewals.succeeded(sent_at, now)
        self.attempts.add("success", now - began_at)
        for listener in self.listeners:
            listener(
                Write(read_lease(self._stored), read_lease(stored) if stored else None, sent_at)
            )

    def _yields_to(self, found: Json) -> bool:
        """Whether another process with our stable id holds the Lease, and may keep it."""
        if self.claim.settings.stable_id is None or self.claim.is_holder_of(found):
            return False
        if not self._has_held:
            return False  # The newest process wins, because the previous one may have crashed.
        at = self.clock.instant()
        self._other_holder = observe(
            read_lease(found), self._other_holder, at, self.interval, since=self._known_at
        )
        # The failure that we just had may also be the only reason why the holder did not renew.
        settling = at.now - self.retries.failed_at < timing.SETTLE * self.interval
        return settling or self._other_holder.state(at.now) is State.LIVE

    def _step_back(self, lease: Lease) -> None:
        if self.renewals.state is not HolderState.DISPLACED:
            log.warning(
                "displaced: %s has the same stable id and now holds the Lease; "
                "this process will not write until that holder is no longer live",
                printable(lease.holder) or "another process",
                extra={"event": "displaced", "lease": lease.name},
            )
        self.renewals.displaced()

    def _count_failure(self, error: ApiError, began_at: float) -> float:
        now = monotonic()
        if self.renewals.state is not HolderState.DISPLACED:
            self.renewals.failed()
            self.attempts.add("failure", now - began_at)
        return now + self.retries.failed(error)


class Attempts:
    """Plain numbers, so that a holder without metrics does not load prometheus-client."""

    def __init__(self) -> None:
        self.results = {"success": 0, "failure": 0}
        self.by_bucket = [0] * (len(BUCKET_SECONDS) + 1)  # The last bucket has no upper limit.
        self.total_seconds = 0.0

    def add(self, result: str, seconds: float) -> None:
        self.results[result] += 1
        self.by_bucket[bisect_left(BUCKET_SECONDS, seconds)] += 1
        self.total_seconds += seconds


class Announcement:
    def __init__(self, profile: Profile, interval: float) -> None:
        self.draining = False
        self.sent = profile  # In the last renewal that succeeded.
        self._profile = profile
        self._pause = timing.UPDATE_PAUSE * interval
        self._key_takers: set[Runnable] = set()
        self._updated: Inbox[None] = Inbox(most=1)
        self._update_sent_at = -math.inf

    @property
    def profile(self) -> Profile:
        return self._profile._replace(draining=self.draining, takes_keys=bool(self._key_takers))

    def publish(self, profile: Profile) -> None:
        """Any thread may call this. The profile is sent at once, unless renewals are held up."""
        self._profile = profile
        self._updated.put(None)

    def drain(self) -> None:
        """Any thread may call this. The flag is set first: we must stop before we say so."""
        self.draining = True
        self._updated.put(None)

    def take_keys(self, taker: Runnable, takes: bool) -> None:
        """The Lease says that we take keys while at least one `taker` does."""
        if takes != (taker in self._key_takers):
            self._key_takers ^= {taker}
            self._updated.put(None)

    async def wait_for_update(self, next_at: float) -> None:
        """Return when a change should be sent, and at the next renewal at the latest."""
        while True:
            due_at, profile = next_at, self.profile
            if profile != self.sent:
                if self.sent.claims_keys and not profile.claims_keys:
                    return  # Our keys have no owner until the others know.
                due_at = min(next_at, self._update_sent_at + self._pause)
            if monotonic() >= due_at:
                break
            await self._updated.take(due_at)
        if due_at < next_at:
            self._update_sent_at = monotonic()
