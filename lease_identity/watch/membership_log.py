"""Logs what happens to the members of one group, and when its view is not current."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Callable

from lease_identity.core import timing
from lease_identity.core.durations import format_age
from lease_identity.core.lease import Lease
from lease_identity.core.member import summarize
from lease_identity.core.state import ObservedLease, State
from lease_identity.core.text import printable
from lease_identity.core.view import NotCurrentReason
from lease_identity.kube.clock import monotonic
from lease_identity.manager.runnable import Runnable, log
from lease_identity.watch.reflector import Reflector

MOST_LINES = 10  # If more events of one kind come at once, they get one line together.
_GATHER_SECONDS = 1.0

NO_APISERVER_LEASES = (
    "this cluster has no apiserver identity Leases in kube-system; they need the feature gate "
    "APIServerIdentity, which is on by default from Kubernetes 1.26"
)

# For each event: its level, the line for one Lease, and the line for many.
_EVENTS = {
    "joined": (logging.INFO, "member {} joined", "{} members joined"),
    "back": (logging.INFO, "member {} is back", "{} members are back"),
    "left": (logging.INFO, "member {} left", "{} members left"),
    "removed": (
        logging.INFO,
        "Lease {} was deleted while it was not live",
        "{} Leases were deleted while they were not live",
    ),
    "stale": (logging.WARNING, "member {} is stale", "{} members are stale"),
    "expired": (logging.INFO, "Lease {} is expired", "{} Leases are expired"),
    "invalid": (logging.WARNING, "Lease {} is invalid", "{} Leases are invalid"),
}

# When a Lease will be deleted, or None if this instance will not delete it.
Forecast = Callable[[ObservedLease, float], float | None]


def name_and_place(lease: Lease) -> str:
    pod = lease.profile.pod
    place = ", ".join(filter(None, (printable(lease.hostname, 80), f"pod {pod}" if pod else "")))
    return f"{lease.name} ({place})" if place else lease.name


def log_fields(event: str, lease: Lease) -> dict[str, str]:
    """The keys of a JSON line about one Lease."""
    known = {"pod": str(lease.profile.pod or ""), "reason": _reason(lease)}
    return {"event": event, "lease": lease.name} | {key: v for key, v in known.items() if v}


def describe_note(lease: Lease) -> str:
    return printable(str(lease.down), 400)


def _reason(lease: Lease) -> str | None:
    return lease.down.reason if lease.down else None


class MembershipLog(Runnable):
    name = "log"

    def __init__(self, reflector: Reflector, group: str, forecast: Forecast | None = None) -> None:
        super().__init__(reflector.interval)
        self._reflector = reflector
        self._group = group
        self._view = reflector.views[group]
        self._forecast = forecast
        self._seen: dict[str, tuple[State, str | None]] | None = None  # With the note's reason.
        self._members: dict[str, Lease] = {}  # Those that were live or stale: log when they go.
        self._reason: NotCurrentReason | None = NotCurrentReason.UNLISTED

    async def run(self) -> None:
        revision = None
        while True:
            reason = self._view.not_current_reason(self.mark_alive())
            if reason is not self._reason:
                self._log_reason(reason)
            if reason is None and revision != (revision := self._view.store.revision):
                self._log_changes()
            await asyncio.sleep(min(_GATHER_SECONDS, timing.POLL * self.interval))

    def _log_reason(self, reason: NotCurrentReason | None) -> None:
        before, self._reason = self._reason, reason
        not_current = "the view of group %s is not current: %s"
        if reason is NotCurrentReason.PARTIAL:
            cause = f"it has more Leases than the limit of {self._view.store.limit:,}"
            log.warning(not_current, self._group, cause, extra={"event": "over_limit"})
        elif reason is None:
            group = self._group if self._seen is None else f"{self._group} again"
            counts = summarize(self._view.counts().leases)
            log.info("counting group %s: %s", group, counts, extra={"event": "counting"})
        elif reason is NotCurrentReason.CLOCKS:
            cause = f"{reason} ({self._view.doubt})"
            log.warning(not_current, self._group, cause, extra={"event": "clocks_disagree"})
        elif before is None or reason is NotCurrentReason.OUTDATED:
            log.warning(not_current, self._group, reason, extra={"event": "blind"})

    def _log_changes(self) -> None:
        leases = self._view.store.leases
        as_of = self._view.as_of
        seen = {name: (each.state(as_of), _reason(each.lease)) for name, each in leases.items()}
        first, before, self._seen = self._seen is None, self._seen or {}, seen
        if self._reflector.scope.apiservers and not seen and (first or before):
            log.warning(NO_APISERVER_LEASES, extra={"event": "no_apiserver_leases"})

        events: dict[str, list[str]] = defaultdict(list)
        for name, (state, reason) in seen.items():
            if state in (State.LIVE, State.STALE) or name in self._members:
                self._members[name] = leases[name].lease
            if (state, reason) == before.get(name):
                continue
            if state is not State.LIVE:
                events[state].append(name)
            elif not first:
                events["back" if name in before else "joined"].append(name)
        for name in (gone := sorted(self._members.keys() - seen.keys())):
            events["left" if before[name][0] is State.LIVE else "removed"].append(name)

        for event, names in events.items():
            self._log(str(event), names)
        for name in gone:
            del self._members[name]

    def _log(self, event: str, names: list[str]) -> None:
        level, of_one, of_many = _EVENTS[event]
        leases = self._view.store.leases
        if len(names) > MOST_LINES:
            line = of_many.format(f"{len(names):,}")
            if event in ("expired", "invalid"):
                line += self._outlook("they", [leases[name] for name in names])
            log.log(level, "%s", line, extra={"event": event})
            return
        for name in names:
            observed = leases.get(name)
            lease = observed.lease if observed else self._members[name]
            line = of_one.format(name_and_place(lease))
            if observed is not None and event in ("stale", "expired", "invalid"):
                line += f": {self._problem(observed)}{self._outlook('it', [observed])}"
            elif event == "removed" and lease.down:
                line += f": {describe_note(lease)}"
            log.log(level, "%s", line, extra=log_fields(event, lease))

    def _problem(self, observed: ObservedLease) -> str:
        if not observed.valid:
            return "it has no readable renewTime or duration"
        if observed.lease.released:
            return "it was released (its holderIdentity is empty)"
        age = f"last renewed {format_age(self._view.as_of - observed.renewal.at)} ago"
        return f"{describe_note(observed.lease)}, {age}" if observed.lease.down else age

    def _outlook(self, pronoun: str, leases: list[ObservedLease]) -> str:
        if all(observed.lease.deleting for observed in leases):
            return f"; {pronoun} will be removed when no finalizer is left"
        now = monotonic()
        times = [self._forecast(each, now) for each in leases] if self._forecast else []
        last = max((time for time in times if time is not None), default=None)
        if last is None:
            return f"; {pronoun} will not be deleted by this instance"
        wait = format_age(math.ceil(last - now))
        return f"; unless renewed, {pronoun} will be deleted in about {wait}"
