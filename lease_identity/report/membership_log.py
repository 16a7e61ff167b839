"""Logs what happens to the members of each group, and when a view is not current."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from lease_identity.lease.durations import format_age
from lease_identity.report.losses import Losses
from lease_identity.report.rules import Change, ChangeTracker
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import Runnable
from lease_identity.runtime.metrics import Sample
from lease_identity.runtime.text import some_of
from lease_identity.view.hints import NO_APISERVER_LEASES
from lease_identity.view.log_lines import (
    MOST_LINES,
    describe_note,
    group_fields,
    lease_fields,
    name_and_place,
)
from lease_identity.view.reflector import Reflector
from lease_identity.view.rules.groups import too_many_groups
from lease_identity.view.rules.member import summarize
from lease_identity.view.rules.room import describe_lease_limits
from lease_identity.view.rules.snapshot import (
    Current,
    NotCurrent,
    Snapshot,
    explain_not_current,
    reason_of,
)
from lease_identity.view.rules.state import ObservedLease
from lease_identity.view.rules.trust import NotCurrentReason
from lease_identity.view.rules.view import View

_GATHER_SECONDS = 1.0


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
Forecast = Callable[[View, ObservedLease, float], float | None]

_VIEW_EVENTS = {NotCurrentReason.PARTIAL: "over_limit", NotCurrentReason.CLOCKS: "clocks_disagree"}
# These need someone to act, so they are logged even if the view was not current before.
_ALWAYS_LOGGED = (
    *_VIEW_EVENTS,
    NotCurrentReason.OUTDATED,
    NotCurrentReason.TRIAL_FAILED,
    NotCurrentReason.RELABELLED,
)


class MembershipLog(Runnable):
    name = "log"

    def __init__(
        self,
        reflector: Reflector,
        forecast: Forecast | None = None,
        on_changes: Callable[[Sequence[Change]], None] | None = None,
    ) -> None:
        super().__init__(reflector.interval)
        self._reflector = reflector
        self._scope = reflector.scope
        self._view_log = _ViewLog(reflector)
        self._forecast = forecast
        self._on_changes = on_changes
        self._losses = Losses(self.interval)
        self._trackers: dict[View, ChangeTracker] = {}
        self._warning: tuple[str, str] | None = None

    def samples(self) -> Iterator[Sample]:
        return self._losses.samples(self._reflector.views, monotonic())

    async def run(self) -> None:
        pause = min(_GATHER_SECONDS, timing.POLL * self.interval)
        changes = self._reflector.changes(self._reflector.views, every=self.interval, pause=pause)
        async for snapshots in changes:
            self.mark_alive()
            self._view_log.update(snapshots)
            self._update(snapshots)

    def _update(self, snapshots: Mapping[View, Snapshot]) -> None:
        changes = []
        for view in self._trackers.keys() - snapshots.keys():
            changes += self._trackers.pop(view).last_changes()
        for view, snapshot in snapshots.items():
            if view not in self._trackers:
                self._trackers[view] = ChangeTracker(view)
            if isinstance(snapshot, Current) and self._trackers[view].is_behind(snapshot):
                changes += self._trackers[view].update(snapshot)
                self._warn_about_selection(snapshot)
        by_kind: dict[tuple[str, int], list[Change]] = defaultdict(list)
        for change in changes:
            by_kind[change.kind, _level_of(change)].append(change)
        for (kind, level), some in by_kind.items():
            self._log(kind, level, some)
        self._losses.report(changes, monotonic())
        if self._on_changes is not None:
            self._on_changes(changes)

    def _warn_about_selection(self, group: Current) -> None:
        before, self._warning, leases = self._warning, None, group.leases.values()
        if self._scope.apiservers and not leases:
            self._warning = "no_apiserver_leases", NO_APISERVER_LEASES
        elif line := self._scope.selector_warning(each.lease.group for each in leases):
            self._warning = "other_groups", line
        if self._warning and not before:
            log.warning("%s", self._warning[1], extra={"event": self._warning[0]})

    def _log(self, event: str, level: int, changes: list[Change]) -> None:
        _, of_one, of_many = _EVENTS[event]
        if len(changes) > MOST_LINES:
            line = of_many.format(f"{len(changes):,}")
            if self._scope.all_groups or len(self._scope.groups) > 1:
                groups = sorted({self._scope.label_of(each.view.key) for each in changes})
                line += f" in {some_of(groups, 3)}"
            if event in ("expired", "invalid"):
                line += self._outlook("they", changes)
            log.log(level, "%s", line, extra={"event": event})
            return
        for change in changes:
            lease, observed = change.lease, change.observed
            line = of_one.format(name_and_place(lease, self._scope))
            if observed is not None and event in ("stale", "expired", "invalid"):
                line += f": {_problem(observed, change.view)}{self._outlook('it', [change])}"
            elif event == "removed" and lease.down:
                line += f": {describe_note(lease)}"
            log.log(level, "%s", line, extra=lease_fields(event, lease))

    def _outlook(self, pronoun: str, changes: list[Change]) -> str:
        if all(change.lease.deleting for change in changes):
            return f"; {pronoun} will be removed when no finalizer is left"
        now, forecast = monotonic(), self._forecast
        times = [forecast(c.view, c.observed, now) for c in changes if forecast and c.observed]
        last = max((time for time in times if time is not None), default=None)
        if last is None:
            return f"; {pronoun} will not be deleted by this instance"
        wait = format_age(math.ceil(last - now))
        return f"; unless renewed, {pronoun} will be deleted in about {wait}"


def _level_of(change: Change) -> int:
    is_clean_end = change.kind == "stale" and change.lease.stopped_cleanly
    return logging.INFO if is_clean_end else _EVENTS[change.kind][0]


def _problem(observed: ObservedLease, view: View) -> str:
    if not observed.valid:
        return "it has no readable renewTime or duration"
    if observed.lease.released:
        return "it was released (its holderIdentity is empty)"
    age = f"last renewed {format_age(view.as_of - observed.renewal.at)} ago"
    return f"{describe_note(observed.lease)}, {age}" if observed.lease.down else age


class _ViewLog:
    def __init__(self, reflector: Reflector) -> None:
        self._reflector = reflector
        self._label_of = reflector.scope.label_of
        self._reasons: dict[View, NotCurrentReason | None] = {}
        self._counted: set[View] = set()
        self._left_out: set[str] = set()

    def update(self, snapshots: Mapping[View, Snapshot]) -> None:
        before, changed = self._reasons, defaultdict[NotCurrentReason | None, list[View]](list)
        self._reasons = {view: reason_of(each) for view, each in snapshots.items()}
        for view, reason in self._reasons.items():
            if reason is NotCurrentReason.UNTRIED:  # It lasts a moment, or ends in a failed trial.
                self._reasons[view] = before.get(view, NotCurrentReason.UNLISTED)
        for view, reason in self._reasons.items():
            earlier = before.pop(view, NotCurrentReason.UNLISTED)
            if reason is not earlier and (None in (reason, earlier) or reason in _ALWAYS_LOGGED):
                changed[reason].append(view)
        for reason, some in changed.items():
            event = "counting" if reason is None else _VIEW_EVENTS.get(reason, "blind")
            level, extra = logging.WARNING if reason else logging.INFO, {"event": event}
            if len(some) > MOST_LINES:
                log.log(level, "%s", self._line_for_many(some, snapshots[some[0]]), extra=extra)
                continue
            for view in some:
                line = self._line_for(view, snapshots[view])
                log.log(level, "%s", line, extra=extra | group_fields(view))
        self._counted.update(changed[None])
        self._log_gone([*before])
        self._log_left_out()

    def _line_for(self, view: View, snapshot: Snapshot) -> str:
        group = self._label_of(view.key)
        if isinstance(snapshot, NotCurrent):
            return explain_not_current(_cause(snapshot), group)
        again = " again" if view in self._counted else ""
        return f"counting group {group}{again}: {summarize(snapshot.counts().leases)}"

    def _line_for_many(self, views: list[View], first: Snapshot) -> str:
        if isinstance(first, NotCurrent):
            return f"the views of {self._many(views)} are not current: {_cause(first)}"
        return f"counting {self._many(views)}"

    def _log_gone(self, views: list[View]) -> None:
        self._counted.difference_update(views)
        extra = {"event": "group_gone"}
        if len(views) > MOST_LINES:
            log.info("%s are gone", self._many(views), extra=extra)
            return
        for view in views:
            line = "group %s is gone: it has no workload and no Lease of ours"
            log.info(line, self._label_of(view.key), extra=extra | group_fields(view))

    def _log_left_out(self) -> None:
        before, self._left_out = self._left_out, set(self._reflector.views.left_out)
        if self._left_out == before:
            return
        if self._left_out:
            log.warning("%s", too_many_groups(self._left_out), extra={"event": "over_limit"})
        else:
            log.info("all groups are counted again", extra={"event": "counting"})

    def _many(self, views: list[View]) -> str:
        return f"{len(views):,} groups ({some_of([self._label_of(v.key) for v in views], 3)})"


def _cause(snapshot: NotCurrent) -> str:
    if snapshot.reason is NotCurrentReason.PARTIAL:
        return f"it has more Leases than {describe_lease_limits()}"
    # A LIST that fails has a line of its own.
    return snapshot.reason if snapshot.reason is NotCurrentReason.SILENT else str(snapshot)
