"""Connects the protocol to the API, the heartbeat, the view and the program's claims."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from lease_identity.hold.announcement import KeyStatus
from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.rules import Write
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError, is_changed_or_gone
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.durations import format_duration
from lease_identity.lease.key_report import (
    MOST_HELD_KEYS,
    KeyReport,
    Role,
    key_digest,
    write_key_report,
)
from lease_identity.lease.lease import Json, read_lease
from lease_identity.lease.roster import (
    Roster,
    UnreadableRoster,
    read_roster,
    roster_lease,
    roster_name,
)
from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.rules.protocol import (
    Protocol,
    ReadLease,
    ReadRoster,
    Request,
    Wait,
    WriteRoster,
)
from lease_identity.ownership.rules.routing import Routes
from lease_identity.ownership.rules.share import NO_SHARE, Share
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, chance, monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import run_until
from lease_identity.runtime.threads import call_in_loop
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.view import View

DRAINING = "it is draining"

_QUICK_TASK_SECONDS = 0.05  # If the tasks stop in this time, one report is enough, and not two.
_CONFLICT_PAUSE_SECONDS = 0.02
_MOST_CONFLICT_DOUBLINGS = 5
_NO_ROSTER = Roster({}, sealed=False)
_NOT_FAULTS = (Wait.NEW, Wait.UNSEALED, Wait.ELDERS, Wait.PREDECESSOR)


class Keeper:
    """One for each holder, because a Lease has one report. All its `Group`s share it."""

    def __init__(
        self, cluster: Cluster, heartbeat: Heartbeat, *, only_key: str = "", lends: bool = False
    ) -> None:
        own, self.interval = heartbeat.own, heartbeat.interval
        self.protocol = Protocol(own.settings.group, own.name, own.holder, self.interval, only_key)
        self._role = Role(self.protocol.only, lends)
        self.announcement = heartbeat.announcement
        self.lease_name = own.name
        self.holdings: list[Holdings] = []
        self.turn = asyncio.Lock()  # One of the Groups runs the keeper, with its own view.
        self.stepped = Signal()
        self.why_no_share: str | None = Wait.ENTERING
        self.handovers = 0
        self.unowned_seconds: float | None = None  # Of the present gap. None if we cannot tell.
        self.unowned_total = 0.0
        self._cluster, self._heartbeat, self._own = cluster, heartbeat, own
        self._name = roster_name(own.settings.group)
        self._stored: Json | None = None
        self._roster: Roster | None = None
        self._retries: dict[type[Request], RetryTracker] = {
            ReadRoster: RetryTracker(f"read the roster {self._name}", self.interval),
            WriteRoster: RetryTracker(f"write the roster {self._name}", self.interval),
            ReadLease: RetryTracker("read the Lease of a late member", self.interval),
        }
        self._paused_until = dict.fromkeys(self._retries, -math.inf)
        self._conflicts = 0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_due = asyncio.Event()
        self._report_at = -math.inf
        self._recovered = asyncio.Event()
        self._share = NO_SHARE
        self._stepped_at, self._was_gap = -math.inf, False
        self._logged: str | None = Wait.ENTERING
        self._held: tuple[set[str], frozenset[bytes]] = set(), frozenset()
        self._report: tuple[KeyReport | None, str] = None, ""

    def wake(self) -> None:
        """Any thread may call this, and so may a signal handler."""
        if not self._is_due.is_set():
            call_in_loop(self._loop, self._is_due.set)

    def step_soon(self) -> None:
        self._is_due.set()

    @property
    def is_used(self) -> bool:
        return any(each.takes_keys for each in self.holdings)

    @property
    def is_wanted(self) -> bool:
        return any(each.takes_keys and not each.is_leaving() for each in self.holdings)

    @property
    def has_lost_a_race(self) -> bool:
        """Whether our change of the roster is still due, because another member wrote first."""
        return self._conflicts > 0

    def add(self, holdings: Holdings) -> None:
        if self._loop is None:
            self._loop, self.announcement.wake_keeper = asyncio.get_running_loop(), self.wake
            self._heartbeat.listeners.append(self._wrote)
            self._note_predecessor()
        self.holdings.append(holdings)
        self.step_soon()

    def remove(self, holdings: Holdings) -> None:
        holdings.close()
        if not holdings.has_promises(monotonic()):  # Otherwise we must never say that we are done.
            self.holdings.remove(holdings)
        self._step()

    async def run(self, view: View, restart_view: Callable[[], None]) -> None:
        """The steps go on while a request hangs, because claims must be lost on time."""
        deadline = timing.REQUEST_DEADLINE * self.interval
        leases = LeaseClient(self._cluster, self._own.settings.namespace, deadline)

        async def keep_sending() -> None:
            while True:
                await run_until(self._recovered, self._keep_sending(leases))
                restart_view()
                await leases.api.reset()
                self._paused_until = dict.fromkeys(self._retries, -math.inf)

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(keep_sending())
                while True:
                    self._is_due.clear()
                    next_at = self._step(view)
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(next_at - monotonic()):
                            await self._is_due.wait()
        finally:
            await leases.api.close()

    def _wrote(self, write: Write) -> None:
        self.protocol.wrote(write, monotonic())
        if write.replaced is None:
            self._note_predecessor()
        if self._heartbeat.renewals.retried_at == write.sent_at and self.is_wanted:
            self._recovered.set()  # The API is back, so do not wait for requests that hang.
        self.step_soon()

    def _note_predecessor(self) -> None:
        if (predecessor := self._heartbeat.predecessor) is not None:
            self.protocol.took_over(predecessor, self._heartbeat.joined_at)

    # Steps

    def _step(self, view: View | None = None) -> float:
        """Return when the next one is due. The order matters: we must stop before we say so."""
        protocol, now = self.protocol, monotonic()
        holdings = [each for each in self.holdings if each.takes_keys]
        wanted = self.is_wanted
        busy = any(each.is_busy(now) for each in holdings)
        share = protocol.share(now, wanted=wanted, busy=busy)
        held = self._digests([each.apply(share) for each in holdings])
        if held and share.ranking != self._share.ranking:
            self._report_at = now + _QUICK_TASK_SECONDS
        report = protocol.report(None if held and now < self._report_at else held)
        self._count(share, view if wanted else None, now)
        status = KeyStatus()
        if holdings:
            status = KeyStatus(protocol.takes_keys, self._text_of(report), protocol.may_hold_keys)
            self._explain(now)
        self.announcement.report_keys(status)
        self.stepped.notify()
        moments = [now + timing.POLL * self.interval, protocol.next_step_at(now)]
        moments += [self._report_at] if now < self._report_at else []
        return min(*moments, *(each.next_change_at(now) for each in holdings))

    def _digests(self, moving: list[set[str] | None]) -> frozenset[bytes] | None:
        keys = set[str]().union(*(each for each in moving if each is not None))
        if None in moving or len(keys) > MOST_HELD_KEYS:
            return None
        if keys != self._held[0]:
            self._held = keys, frozenset(map(key_digest, keys))
        return self._held[1]

    def _text_of(self, report: KeyReport) -> str:
        if (seconds := self.unowned_seconds) is not None:  # Each change costs a write.
            report = report._replace(unowned_seconds=round(seconds - seconds % self.interval, 3))
        if report != self._report[0]:
            self._report = report, write_key_report(report._replace(role=self._role))
        return self._report[1]

    def _count(self, share: Share, view: View | None, now: float) -> None:
        before, self._share = self._share, share
        self.handovers += share.term != 0 and share.ranking != before.ranking
        self.handovers += share.term == 0 and before.ranking.takes and view is None
        is_gap = self.protocol.knows_of_unowned_keys(now) if view else None
        if is_gap is None and view and isinstance(group := view.snapshot(now), Current):
            is_gap = Routes(group).is_empty or None
        passed = now - self._stepped_at if is_gap and self._was_gap else 0
        self.unowned_total += passed
        lasted = (self.unowned_seconds or 0) + passed if is_gap else 0
        self.unowned_seconds = None if is_gap is None else lasted
        self._stepped_at, self._was_gap = now, bool(is_gap)

    def _explain(self, now: float) -> None:
        why: str | None = self.protocol.why_no_share(now)
        if why is Wait.UNWANTED:
            why = DRAINING if self.announcement.draining else why
        elif why and (error := self._roster_error(why)):
            why = f"it cannot use the roster: {error}"
        is_fault = why not in _NOT_FAULTS
        if why is Wait.UNSEALED:
            wait = format_duration(round(self.protocol.wait_for_seal, 3))
            why = f"{why}; it waits {wait}, in case an unknown member still owns keys"
        self.why_no_share = why
        kind = why.partition(":")[0] if why else None
        if kind in (self._logged, Wait.ENTERING, Wait.UNWANTED):
            return
        self._logged, extra = kind, {"lease": self.lease_name}
        if why is None:
            what = "takes turns for its key" if self._role.only else "owns its keys"
            log.info(f"this member {what} now", extra={"event": "owning", **extra})
        elif why == DRAINING:
            line = "this member is draining: it gives each key up when its claims have ended"
            log.info(line, extra={"event": "drained", **extra})
        else:
            write = log.warning if is_fault else log.info
            write(
                "this member owns no keys for now: %s", why, extra={"event": "not_owning", **extra}
            )

    def _roster_error(self, why: str) -> ApiError | None:
        """We do not try to enter a full roster, so the error of that write may be old."""
        write_error = None if why is Wait.FULL else self._retries[WriteRoster].error
        return self._retries[ReadRoster].error or write_error

    # Requests

    async def _keep_sending(self, leases: LeaseClient) -> None:
        while True:
            request = self.protocol.request(now := monotonic())
            due_at = math.inf if request is None else self._paused_until[type(request)]
            if request is None or now < due_at:
                await self.stepped.wait(due_at)
                continue
            self.protocol.sending(request)
            try:
                await self._send(leases, request, now)
            except asyncio.CancelledError:
                self.protocol.failed(request)
                raise
            except ApiError as error:
                self.protocol.failed(request)
                self._paused_until[type(request)] = self._retry_at(request, error, now)
            else:
                self._retries[type(request)].succeeded()
            self.step_soon()
            await self.stepped.wait()

    def _retry_at(self, request: Request, error: ApiError, sent_at: float) -> float:
        now = monotonic()
        if not (isinstance(request, WriteRoster) and is_changed_or_gone(error)):
            return now + self._retries[type(request)].failed(error)
        # The slower the API is, the more writes collide.
        longest = max(_CONFLICT_PAUSE_SECONDS, now - sent_at) * 2.0**self._conflicts
        self._conflicts = min(self._conflicts + 1, _MOST_CONFLICT_DOUBLINGS)
        return now + chance() * min(longest, timing.HANDOVER * self.interval)

    async def _send(self, leases: LeaseClient, request: Request, sent_at: float) -> None:
        if isinstance(request, ReadLease):
            found = await leases.get(request.name)
            lease = read_lease(found) if found else None
            self.protocol.read_lease(request.name, lease, sent_at, monotonic())
        elif isinstance(request, ReadRoster):
            roster = self._parse(await leases.get(self._name), sent_at)
            self.protocol.read_roster(roster, sent_at, monotonic())
            if not isinstance(self.protocol.request(monotonic()), WriteRoster):
                self._conflicts = 0  # Another member has made our change.
        else:
            where = self._own.settings.namespace, self._own.settings.group
            body = roster_lease(request.roster, *where, self._stored, self._heartbeat.writer)
            stored = await (leases.update(body) if self._stored else leases.create(body))
            roster, self._conflicts = self._parse(stored, sent_at), 0
            self.protocol.wrote_roster(roster, sent_at, monotonic())
            if roster._replace(epoch=request.roster.epoch) != request.roster:
                raise ApiError(
                    "admission changes it; exempt it from the mutating webhook or policy"
                )

    def _parse(self, stored: Json | None, sent_at: float) -> Roster:
        before, self._stored = self._stored, stored
        if self._roster is None or stored != before:
            try:
                self._roster = read_roster(stored) if stored else _NO_ROSTER
            except UnreadableRoster as error:
                self._roster = None
                self.protocol.read_roster(None, sent_at, monotonic())
                raise ApiError(str(error)) from None
        return self._roster
