"""Posts Kubernetes Events. Nothing waits for this loop, so its failures affect nothing else."""

from collections import deque
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from lease_identity.kube.errors import ApiError
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.lease import Lease
from lease_identity.report.rules import (
    Change,
    MemberEvent,
    collected_event,
    down_event,
    event_for,
    may_get_better_note,
    unmet_event,
    with_latest_note,
)
from lease_identity.runtime import timing
from lease_identity.runtime.clock import Signal, monotonic, sleep_until
from lease_identity.runtime.limits import RateLimit
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample, Series
from lease_identity.view.rules.view import View

if TYPE_CHECKING:
    from lease_identity.report.event_client import EventClient

# Events per second, and in one burst. A group has its own limit, so that others keep a share.
_GROUP_RATE = 0.2, 25
_TOTAL_RATE = 2, 100
_MOST_WAITING = 500
_MOST_TRIES = 3
_WARNING_RATE = 1 / 600, 1
_NO_ACCESS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)

_EVENTS = Series("events_total", "Kubernetes Events that this instance had to post.", by="result")


class _Waiting(NamedTuple):
    event: MemberEvent
    view: View
    due_at: float
    tries: int = 0


class EventPoster(Runnable):
    name = "events"

    def __init__(self, client: "EventClient", interval: float) -> None:
        super().__init__(interval)
        self.results = dict.fromkeys(("posted", "duplicate", "dropped", "failed"), 0)
        self._client = client
        self._retries = RetryTracker("post Events", interval, "nothing else is affected")
        self._waiting: deque[_Waiting] = deque()
        self._added = Signal()
        self._total_rate = RateLimit(*_TOTAL_RATE)
        self._group_rates: dict[View, RateLimit] = {}
        self._warning_rate = RateLimit(*_WARNING_RATE)

    def describe(self) -> list[str]:
        return ["posting Events"]

    def samples(self) -> Iterator[Sample]:
        yield _EVENTS, None, dict(self.results)

    def report_changes(self, changes: Iterable[Change]) -> None:
        # In the same order everywhere, so that in a storm all instances choose the same Events.
        for change in sorted(changes, key=lambda each: (each.view.key, each.lease.name)):
            if change.view.may_write(change.lease) and (event := event_for(change)):
                self._add(event, change.view)

    def report_collection(self, view: View, lease: Lease, why: str) -> None:
        self._add(collected_event(lease, why), view)

    def report_unmet(self, view: View, lease: Lease, problem: str) -> None:
        if view.may_write(lease):
            self._add(unmet_event(lease, problem), view)

    async def run(self) -> None:
        while True:
            now = self.mark_alive()
            if not self._waiting:
                self._group_rates = {
                    view: rate for view, rate in self._group_rates.items() if not rate.is_full(now)
                }
                await self._added.wait(now + self.interval)
                continue
            waiting = self._waiting.popleft()
            await sleep_until(waiting.due_at)
            try:
                self.results[await self._post(_latest_event(waiting))] += 1
            except ApiError as error:
                due_at = monotonic() + self._retries.failed(error)
                if error.status in _NO_ACCESS or waiting.tries + 1 == _MOST_TRIES:
                    self.results["failed"] += 1
                else:
                    self._waiting.append(waiting._replace(due_at=due_at, tries=waiting.tries + 1))
            else:
                self._retries.succeeded()

    async def close(self) -> None:
        await self._client.close()

    def _add(self, event: MemberEvent, view: View) -> None:
        now, rate = monotonic(), self._group_rates.setdefault(view, RateLimit(*_GROUP_RATE))
        if len(self._waiting) < _MOST_WAITING and rate.allows(now) and self._total_rate.allows(now):
            wait = timing.NOTE_WAIT * self.interval if _lacks_reason(event) else 0
            self._waiting.append(_Waiting(event, view, now + wait))
            self._added.notify()
            return
        self.results["dropped"] += 1
        if self._warning_rate.allows(now):
            line = "too many Events at once; leaving some out, starting in group %s"
            log.warning(line, view.key, extra={"event": "events_dropped"})

    async def _post(self, event: MemberEvent) -> str:
        subjects = event.subjects
        while True:
            try:
                await self._client.create(event, subject := subjects.pop(0))
            except ApiError as error:
                if error.status == HTTPStatus.CONFLICT:
                    return "duplicate"
                if error.status not in _NO_ACCESS or subject.namespace == event.lease.namespace:
                    raise
            else:
                return "posted"


def _lacks_reason(event: MemberEvent) -> bool:
    return event.reason == "MemberDown" and may_get_better_note(event.lease)


def _latest_event(waiting: _Waiting) -> MemberEvent:
    if _lacks_reason(waiting.event):
        return down_event(with_latest_note(waiting.event.lease, waiting.view))
    return waiting.event
