"""Holds one Lease: writes it once per interval, and releases it at exit.

This is not a lock and gives no fencing. A Lease shows only that its holder's writes reach the API.
"""

import contextlib
import copy
import math
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from lease_identity.hold.announcement import Announcement
from lease_identity.hold.pod_token import writer_of
from lease_identity.hold.probe import Probe
from lease_identity.hold.requirement_check import CannotJoinYet, RequirementCheck
from lease_identity.hold.rules import (
    HolderState,
    OtherHolder,
    Write,
    WriteProof,
    make_own_lease,
    next_beat,
    see_other_holder,
)
from lease_identity.hold.settings import HolderSettings
from lease_identity.hold.stats import make_meter
from lease_identity.hold.writes import Creation, release, write_key_status, write_note
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone
from lease_identity.kube.leases import LeaseClient, delete_if_unchanged
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.down_note import PROBE_FAILED, STOPPED, DownNote
from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Json, Lease, read_lease
from lease_identity.lease.naming import GROUP_LABEL
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, chance, monotonic, sleep_until
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Histogram, Sample, Series
from lease_identity.runtime.text import printable, some_of

# So that a server that is starting does not wait a whole interval for its Lease.
_RECHECK_SECONDS = 1.0
# A renewal is dated at the start of its probe, because the server may die right after it answers.
# An earlier date than this would look like a clock that is behind.
_LONGEST_BACK_DATING = 0.5
_KEEPER_SECONDS = 0.05  # In this time, a sidecar whose probe has failed usually leaves the roster.

_STATE = Series("holder_state", "1 for the state that this holder is in.", by="state")
_RENEWALS = Series("renewals_total", "Attempts to renew this instance's Lease.", by="result")
_DURATIONS = Series(
    "renewal_duration_seconds",
    "How long each attempt to renew this instance's Lease took.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0),
)
_RECREATIONS = Series(
    "recreations_total", "How many times this instance's Lease was gone and was created again."
)
_PROBES = Series("probes_total", "Health checks of the server next to this holder.", by="result")


class _Unhealthy(Exception):
    """The probe fails, so there is no renewal."""


class Heartbeat(Runnable):
    name = "heartbeat"

    def __init__(
        self, cluster: Cluster, settings: HolderSettings, owners: tuple[Json, ...] = ()
    ) -> None:
        super().__init__(settings.renew_interval)
        self.settings = settings
        self.own = make_own_lease(settings, uuid.uuid4(), owners)
        self.lease_name = self.own.name
        self.probe = Probe(settings.probe_target) if settings.probe_target else None
        self.renewals = WriteProof(self.interval)
        self.beat = Signal()
        self.listeners: list[Callable[[Write], None]] = []  # A view may start after the heartbeat.
        self.predecessor: Lease | None = None  # The last Lease that we took from another holder.
        self.joined_at = math.inf  # When our Lease was last created or taken over.
        self._clock, self._login = cluster.clock, cluster.login
        self._retries = RetryTracker("renew the Lease", self.interval)
        self._attempts = {"success": 0, "failure": 0}
        self._durations = Histogram(_DURATIONS)
        self._probe_seconds = 0.0  # In the present attempt.
        self._recreations = 0
        self._meter = make_meter() if settings.stats else None
        self._note_retries = RetryTracker(f"write the note {PROBE_FAILED}", self.interval)
        self._note_due_from = math.inf  # Infinite if there is no renewal that still needs a note.
        # A holder that recovers much later than the others is miscounted, and may be collected.
        cluster.limit_pauses(timing.LOGIN_PAUSE * self.interval)
        deadline = timing.REQUEST_DEADLINE * self.interval
        self._leases = LeaseClient(cluster, settings.namespace, deadline)
        self.requirements = RequirementCheck(cluster, self._leases, settings)
        self.announcement = Announcement(settings.profile, self.interval, self.requirements.allowed)
        # A sidecar's server may not start before that, and so its probe cannot pass.
        self._reads_record_first = self.probe is not None
        self._is_joining = True  # A `require` may have missed our Lease.
        self._was_silent = False  # A `require` may have assumed that we were gone.
        self._stored: Json | None = None  # The last version from the server that was ours.
        self._last_note: object = None
        self._has_held = False
        self._creation = Creation(self._leases)
        self._other_holder: OtherHolder | None = None
        self._known_at = -math.inf  # When the last request that showed us the Lease was sent.
        self._changed_by_admission: list[str] = []

    @property
    def writer(self) -> str | None:
        return writer_of(self._login.authorization, self.settings.namespace)

    def describe(self) -> list[str]:
        pod, meter = self.settings.profile.pod, self._meter
        return [
            f"namespace {self.settings.namespace}",
            f"Lease {self.own.name}",
            *([f"pod {pod}"] if pod else []),
            *([f"stats of this {meter.scope} only"] if meter else []),
            f"renew interval {format_duration(self.interval)}",
            f"lease duration {format_duration(self.settings.lease_duration)}",
        ]

    def why_not_ready(self) -> list[str]:
        if self.renewals.on_time(monotonic()):
            if f"the label {GROUP_LABEL}" in self._changed_by_admission:
                return [f"our Lease is not in its group: admission changes the label {GROUP_LABEL}"]
            return []
        state, cause = self.renewals.state, "a renewal is late"
        if state is HolderState.DISPLACED:
            cause = "displaced by another process with the same stable id"
        elif (error := self._join_error) is not None:
            cause = f"it cannot join the group ({error})"
        elif state is HolderState.PAUSED and self.probe and self.probe.problem:
            cause = f"paused while the probe fails ({self.probe.problem})"
        elif (error := self._retries.error) is not None:
            cause = f"renewals are failing ({error})"
        elif state is HolderState.STARTING:
            cause = "it has not been written yet"
        return [f"our Lease is not on time: {cause}"]

    def why_not_started(self) -> list[str]:
        if self.requirements.refusal is not None:
            return [str(self.requirements.refusal)]
        if self.requirements.granted.done():
            return []
        cause = self._join_error or self._retries.error or "the API has not answered"
        return [f"the group's requirements are not checked yet: {cause}"]

    @property
    def _join_error(self) -> ApiError | None:
        """Unless a write has failed since."""
        joining = self.requirements.retries
        return joining.error if joining.failed_at > self._retries.failed_at else None

    def why_no_lease(self) -> str:
        if (error := self._join_error) is not None:
            return str(error)
        if self.probe and (self.probe.problem or not any(self.probe.results.values())):
            return f"the probe fails: {self.probe.problem or 'it has not answered'}"
        return str(self._retries.error or "the API has not answered")

    def samples(self) -> Iterator[Sample]:
        # The server stops with the heartbeat, so a series for these would always be 0.
        last = HolderState.STOPPED, HolderState.REFUSED
        states = (each for each in HolderState if each not in last)
        yield _STATE, None, {each: each is self.renewals.state for each in states}
        yield _RENEWALS, None, dict(self._attempts)
        yield _DURATIONS, None, copy.deepcopy(self._durations)
        yield _RECREATIONS, None, self._recreations
        yield _PROBES, None, dict(self.probe.results) if self.probe else None

    async def wait_for_the_lease(self) -> None:
        while self.renewals.state is not HolderState.HOLDING:
            await self.beat.wait()

    async def run(self) -> None:
        if self._meter and (server := self.settings.profile.server_container):
            line = "the stats are those of this sidecar; it cannot see the container %s"
            log.warning(line, server, extra={"event": "sidecar_stats"})
        origin = monotonic()
        while True:
            began_at, self._probe_seconds = self.mark_alive(), 0.0
            try:
                await self._beat(began_at)
            except _Unhealthy:
                await self._pause(began_at + min(self.interval, _RECHECK_SECONDS))
                origin = monotonic()
                continue
            except CannotJoinYet as delay:
                await self._stand_aside(delay)
                retry_at = self._count_failure(delay.error, began_at, self.requirements.retries)
                wait = partial(sleep_until, retry_at)
            except ApiError as error:
                wait = partial(sleep_until, self._count_failure(error, began_at, self._retries))
            else:
                # A displaced process only reads. That sends no update, and proves no recovery.
                displaced = self.renewals.state is HolderState.DISPLACED
                self._retries.succeeded(quietly=displaced)
                next_at = next_beat(origin, began_at, self.interval, chance())
                wait = partial(
                    sleep_until if displaced else self.announcement.wait_for_update, next_at
                )
            self.beat.notify()
            await wait()

    async def close(self) -> None:
        self.announcement.draining = True
        try:
            if self._has_held or self._creation.task:
                note, stored = await self._note_at_exit(), self._stored
                await release(
                    self.own, self._leases, stored, self._creation, note, self.announcement
                )
        finally:
            await self._leases.api.close()

    async def _note_at_exit(self) -> DownNote | None:
        """None if the Lease is to be deleted."""
        if self.settings.releases or self.requirements.refusal is not None:
            return None
        is_sidecar = self.probe is not None or self.settings.server_container is not None
        is_gone = not is_sidecar or (self.probe and await self.probe.finds_port_closed())
        if is_gone and not self.announcement.may_hold_keys:
            return DownNote(STOPPED, "the holder exited cleanly", ended=True)
        return DownNote(STOPPED, "the holder exited cleanly; its server may run on", ended=False)

    async def _stand_aside(self, delay: CannotJoinYet) -> None:
        """A member that has not started is not live. But a gate must see one that has."""
        if not delay.may_last or self.requirements.granted.done():
            return
        self._reads_record_first = True
        if self._stored is not None:
            with contextlib.suppress(ApiError):  # The next try repeats this.
                await delete_if_unchanged(self._leases, read_lease(self._stored))
                self._stored = None

    async def _pause(self, until: float) -> None:
        """Wait for the next probe. If its time comes meanwhile, write the note `ProbeFailed`."""
        assert self.probe is not None
        self.renewals.paused()
        stale_at = self.renewals.latest + timing.LIVE * self.interval
        if self.announcement.sent.claims_keys and monotonic() < stale_at:
            self.announcement.wake_keeper()
            await sleep_until(min(until, monotonic() + _KEEPER_SECONDS))
            stored, profile = self._stored, self.announcement.profile
            self._stored = await write_key_status(self.own, self._leases, stored, profile)
        due_at = max(self._note_due_from, -math.inf if self.probe.failed_often_enough else stale_at)
        if due_at <= max(until, monotonic()):
            await sleep_until(due_at)
            await self._write_note(DownNote(PROBE_FAILED, self.probe.problem or "", ended=False))
        await sleep_until(until)

    async def _write_note(self, note: DownNote) -> None:
        stored, self._stored = self._stored, None  # If the reply is lost, we must read it again.
        try:
            self._stored = await write_note(
                self._leases,
                self.own.name,
                lambda lease: note if lease.holder == self.own.holder else None,
                stored,
            )
        except ApiError as error:
            self._note_due_from = monotonic() + self._note_retries.failed(error)
        else:
            self._note_retries.succeeded()
            self._note_due_from = math.inf

    async def _check_server(self) -> datetime:
        """Return the `renewTime`."""
        asked_at = monotonic()
        if self.probe is not None and await self.probe.check():
            raise _Unhealthy
        self._probe_seconds += (seconds := monotonic() - asked_at)
        return datetime.now(UTC) - timedelta(seconds=min(seconds, _LONGEST_BACK_DATING))

    async def _beat(self, began_at: float) -> None:
        if self._reads_record_first:
            await self.requirements.check(profile := self.announcement.profile)
            self._reads_record_first = False
            if self.probe is not None:
                self.requirements.grant(profile)
        wall_time = await self._check_server()
        name_is_new = self.settings.stable_id is None and self._creation.task is None
        if self._stored is not None:
            try:
                return await self._write(self._stored, wall_time, began_at)
            except ApiError as error:
                if not is_changed_or_gone(error):
                    raise
            self._stored = None  # Edited, deleted, or written by a request whose reply we lost.
        elif name_is_new:
            return await self._write(None, wall_time, began_at)  # No GET is needed.

        asked_at = monotonic()
        found = await self._leases.get(self.own.name)
        if found is not None and self._yields_to(found):
            self._known_at = asked_at
            return self._step_back(read_lease(found))
        lease = read_lease(found) if found else None
        ours = self.own.holder, self.settings.group, False
        self._is_joining |= lease is None or (lease.holder, lease.group, lease.ended) != ours
        if lease is not None and lease.holder != self.own.holder and not lease.ended:
            # A process that is refused must not delete the Lease of one that is renewing.
            await self.requirements.check(self.announcement.profile)
        if lease is not None and self._has_new_note(lease):
            wall_time = await self._check_server()  # It may have died since its last answer.
        return await self._write(found, wall_time, began_at)

    def _has_new_note(self, lease: Lease) -> bool:
        """Only once for each note. After a slow probe, the write may lose against another edit."""
        before, self._last_note = self._last_note, (lease.renew_time, lease.down)
        return lease.down is not None and self._last_note != before

    async def _write(self, stored: Json | None, wall_time: datetime, began_at: float) -> None:
        profile, stats = self.announcement.profile, self._meter.read() if self._meter else None
        if self.requirements.retries.error is not None:
            profile = profile._replace(takes_keys=False)  # Nobody would serve them.
        body = self.own.renewal(stored, wall_time, profile, stats, self.writer)
        if stored and not self.own.is_holder_of(stored):
            self.predecessor, self.joined_at = read_lease(stored), math.inf
        elif stored is None and self.joined_at != math.inf:
            self.predecessor = None  # Otherwise it would seem to have stopped just now.
        sent_at = monotonic()
        self._stored = await (self._leases.update(body) if stored else self._creation.create(body))
        if stored:
            self._creation.may_still_land = False
        self._report_return(is_new=stored is None)
        self._other_holder, self._known_at = None, sent_at
        replaced = None if self._is_joining or stored is None else read_lease(stored)
        if self._is_joining:
            self.joined_at = monotonic()
            await self.requirements.check(profile)
            self.requirements.grant(profile)
        elif self._has_held and monotonic() - self.renewals.latest > timing.LIVE * self.interval:
            self._was_silent = True
        self._has_held, self._is_joining = True, False
        self.announcement.sent, self._note_due_from = profile, -math.inf
        self.renewals.succeeded(sent_at, monotonic())
        self._count("success", began_at)
        self._report_admission(self.own.changed_by_admission(body, self._stored))
        for listener in self.listeners:
            listener(Write(read_lease(self._stored), replaced, sent_at))
        await self.requirements.review(profile)
        if self._was_silent:
            with contextlib.suppress(CannotJoinYet):  # The next renewal tries again.
                await self.requirements.check(profile)
                self._was_silent = False

    def _report_return(self, *, is_new: bool) -> None:
        extra = {"lease": self.own.name}
        if self._other_holder is not None:
            log.info("took the Lease back", extra={"event": "taken_back", **extra})
        elif is_new and self._has_held:
            self._recreations += 1
            log.warning(
                "our Lease was gone; created it again", extra={"event": "recreated", **extra}
            )

    def _yields_to(self, found: Json) -> bool:
        """Whether another process with our stable id holds the Lease, and may keep it."""
        if self.settings.stable_id is None or self.own.is_holder_of(found):
            return False
        if not self._has_held:
            return False  # The newest process wins, because the previous one may have crashed.
        at, lease = self._clock.instant(), read_lease(found)
        self._other_holder = see_other_holder(lease, self._other_holder, self._known_at, at)
        # The failure that we just had may also be the only reason why the holder did not renew.
        settling = at.now - self._retries.failed_at < timing.SETTLE * self.interval
        return settling or self._other_holder.is_live(at.now, self.interval)

    def _step_back(self, lease: Lease) -> None:
        if self.renewals.state is not HolderState.DISPLACED:
            log.warning(
                "displaced: %s has the same stable id and now holds the Lease; "
                "this process will not write until that holder is no longer live",
                printable(lease.holder) or "another process",
                extra={"event": "displaced", "lease": lease.name},
            )
        self.renewals.displaced()

    def _report_admission(self, changed: list[str]) -> None:
        before, self._changed_by_admission = self._changed_by_admission, changed
        if set(changed) - set(before):
            log.warning(
                "admission changes or removes %s on our Lease, so others do not see what we write; "
                "exempt these Leases from the mutating webhook or policy",
                printable(some_of(changed), 600),
                extra={"event": "lease_changed", "lease": self.own.name},
            )
        elif before and not changed:
            extra = {"event": "recovered", "lease": self.own.name}
            log.info("our Lease is stored as we write it again", extra=extra)

    def _count(self, result: str, began_at: float) -> None:
        self._attempts[result] += 1
        self._durations.add(monotonic() - began_at - self._probe_seconds)

    def _count_failure(self, error: ApiError, began_at: float, retries: RetryTracker) -> float:
        """Return when to try again. That try starts with a probe, which must not delay it."""
        if self.renewals.state is not HolderState.DISPLACED:
            self.renewals.failed(str(error))
            self._count("failure", began_at)
        now, delay = monotonic(), retries.failed(error)
        # The time for which the request hung counts too. Keys have no owner until we are back.
        latest = max(
            began_at + timing.LONGEST_RETRY * self.interval, now + (error.retry_after or 0)
        )
        return min(now + delay - self._probe_seconds, latest)
