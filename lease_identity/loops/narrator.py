"""Logs what happens to the members of one group, and when the counts are withheld."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable

from lease_identity.core.durations import format_age
from lease_identity.core.lease import Lease
from lease_identity.core.member import summarize
from lease_identity.core.state import Sighting, State
from lease_identity.core.text import printable
from lease_identity.core.view import Doubt
from lease_identity.kube.clock import monotonic
from lease_identity.loops.loop import Loop, log
from lease_identity.loops.viewer import Viewer

MOST_LINES = 10  # More of one kind at once are summed up.
_GATHER_SECONDS = 1.0

NO_APISERVER_LEASES = (
    "this cluster has no apiserver identity Leases in kube-system; they need the feature gate "
    "APIServerIdentity, which is on by default from Kubernetes 1.26"
)

# An event's level, what is said of one Lease, and what is said of many.
_EVENTS = {
    "joined": (logging.INFO, "member {} joined", "{} members joined"),
    "back": (logging.INFO, "member {} is back", "{} members are back"),
    "left": (logging.INFO, "member {} left", "{} members left"),
    "stale": (logging.WARNING, "member {} is stale", "{} members are stale"),
    "expired": (logging.INFO, "Lease {} is expired", "{} Leases are expired"),
    "invalid": (logging.WARNING, "Lease {} is invalid", "{} Leases are invalid"),
}

# When a Lease will be deleted, or None where this instance will not delete it.
Forecast = Callable[[Sighting, float], float | None]


def name_and_host(lease: Lease) -> str:
    return f"{lease.name} ({printable(lease.hostname, 80)})" if lease.hostname else lease.name


class Narrator(Loop):
    name = "log"

    def __init__(self, viewer: Viewer, group: str, forecast: Forecast | None = None) -> None:
        super().__init__()
        self._viewer = viewer
        self._group = group
        self._view = viewer.views[group]
        self._forecast = forecast
        self._states: dict[str, State] | None = None
        self._members: dict[str, str] = {}  # Those once live or stale, whose leaving is news.
        self._doubt: Doubt | None = Doubt.UNLISTED

    async def run(self) -> None:
        revision = None
        while True:
            doubt = self._view.doubt(self.turn())
            if doubt is not self._doubt:
                self._tell_doubt(doubt)
            if doubt is None and revision != (revision := self._view.revision()):
                self._tell_changes()
            await asyncio.sleep(min(_GATHER_SECONDS, self._viewer.scope.renew_interval / 4))

    def _tell_doubt(self, doubt: Doubt | None) -> None:
        before, self._doubt = self._doubt, doubt
        if doubt is Doubt.PARTIAL:
            log.warning(
                "no counts for group %s: it has more Leases than the limit of %s",
                self._group,
                f"{self._view.roster.limit:,}",
                extra={"event": "over_limit"},
            )
        elif doubt is None:
            log.info(
                "counting group %s%s: %s",
                self._group,
                "" if self._states is None else " again",
                summarize(self._view.counts().leases),
                extra={"event": "counting"},
            )
        elif before is None:
            log.warning("no counts for group %s: %s", self._group, doubt, extra={"event": "blind"})

    def _tell_changes(self) -> None:
        sightings = self._view.roster.sightings
        states = {name: each.state(self._view.as_of) for name, each in sightings.items()}
        first, before, self._states = self._states is None, self._states or {}, states
        if self._viewer.scope.apiservers and not states and (first or before):
            log.warning(NO_APISERVER_LEASES, extra={"event": "no_apiserver_leases"})

        events: dict[str, list[str]] = defaultdict(list)
        for name, state in states.items():
            if state is before.get(name):
                continue
            if state is not State.LIVE:
                events[state].append(name)
            elif not first:
                events["back" if name in before else "joined"].append(name)
            if state in (State.LIVE, State.STALE):
                self._members[name] = name_and_host(sightings[name].lease)
        if left := self._members.keys() - states.keys():
            events["left"] = sorted(left)

        for event, names in events.items():
            self._tell(str(event), names)
        for name in left:
            del self._members[name]

    def _tell(self, event: str, names: list[str]) -> None:
        level, of_one, of_many = _EVENTS[event]
        sightings = self._view.roster.sightings
        if len(names) > MOST_LINES:
            line = of_many.format(f"{len(names):,}")
            if event in ("expired", "invalid"):
                line += self._fate("they", [sightings[name] for name in names])
            log.log(level, "%s", line, extra={"event": event})
            return
        for name in names:
            sighting = sightings.get(name)
            line = of_one.format(name_and_host(sighting.lease) if sighting else self._members[name])
            if sighting is not None and event in ("stale", "expired", "invalid"):
                line += f": {self._symptom(sighting)}{self._fate('it', [sighting])}"
            log.log(level, "%s", line, extra={"event": event, "lease": name})

    def _symptom(self, sighting: Sighting) -> str:
        if not sighting.valid:
            return "it has no readable renewTime or duration"
        return f"last renewed {format_age(self._view.as_of - sighting.renewed_at)} ago"

    def _fate(self, pronoun: str, sightings: list[Sighting]) -> str:
        if all(sighting.lease.deleting for sighting in sightings):
            return f"; {pronoun} will go when no finalizer is left"
        now = monotonic()
        times = [self._forecast(each, now) for each in sightings] if self._forecast else []
        last = max((time for time in times if time is not None), default=None)
        if last is None:
            return f"; {pronoun} will not be deleted by this instance"
        return (
            f"; unless renewed, {pronoun} will be deleted in about {format_age(last - now + 0.999)}"
        )
