"""Logs when the view of a group stops being current, and when it is current again."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from lease_identity.core import limits
from lease_identity.core.member import summarize
from lease_identity.core.text import some_of
from lease_identity.core.view import NotCurrentReason, View
from lease_identity.manager.runnable import log
from lease_identity.watch.log_lines import MOST_LINES, group_fields
from lease_identity.watch.reflector import Reflector

_EVENTS = {NotCurrentReason.PARTIAL: "over_limit", NotCurrentReason.CLOCKS: "clocks_disagree"}
# These need someone to act, so they are logged even if the view was not current before.
_ALWAYS_LOGGED = (*_EVENTS, NotCurrentReason.OUTDATED, NotCurrentReason.REFUSED_THERE)


class ViewLog:
    def __init__(self, reflector: Reflector) -> None:
        self._reflector = reflector
        self._label_of = reflector.scope.label_of
        self._reasons: dict[View, NotCurrentReason | None] = {}
        self._counted: set[View] = set()
        self._left_out = False

    def update(self, views: Sequence[View], now: float) -> list[View]:
        """Log what has changed, and return the views that are current."""
        before, changed = self._reasons, defaultdict[NotCurrentReason | None, list[View]](list)
        self._reasons = {view: view.not_current_reason(now) for view in views}
        for view, reason in self._reasons.items():
            earlier = before.pop(view, NotCurrentReason.UNLISTED)
            if reason is not earlier and (None in (reason, earlier) or reason in _ALWAYS_LOGGED):
                changed[reason].append(view)
        for reason, some in changed.items():
            self._log_current(some) if reason is None else self._log_not_current(some, reason)
        self._log_gone([*before])
        self._log_left_out()
        return [view for view, reason in self._reasons.items() if reason is None]

    def _log_current(self, views: list[View]) -> None:
        if len(views) > MOST_LINES:
            log.info("counting %s", self._many(views), extra={"event": "counting"})
        else:
            for view in views:
                group = self._label_of(view.key) + (" again" if view in self._counted else "")
                counts, extra = summarize(view.counts().leases), group_fields(view)
                log.info(
                    "counting group %s: %s", group, counts, extra={"event": "counting"} | extra
                )
        self._counted.update(views)

    def _log_not_current(self, views: list[View], reason: NotCurrentReason) -> None:
        extra = {"event": _EVENTS.get(reason, "blind")}
        if len(views) > MOST_LINES:
            line = "the views of %s are not current: %s"
            log.warning(line, self._many(views), self._cause(views[0], reason), extra=extra)
            return
        for view in views:
            line, cause = "the view of group %s is not current: %s", self._cause(view, reason)
            log.warning(line, self._label_of(view.key), cause, extra=extra | group_fields(view))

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
        before, self._left_out = self._left_out, self._reflector.views.groups_left_out
        if self._left_out != before:
            level = logging.WARNING if self._left_out else logging.INFO
            line = limits.too_many_groups() if self._left_out else "all groups are counted again"
            log.log(
                level, "%s", line, extra={"event": "over_limit" if self._left_out else "counting"}
            )

    def _cause(self, view: View, reason: NotCurrentReason) -> str:
        if reason is NotCurrentReason.PARTIAL:
            return f"it has more Leases than {limits.describe_lease_limits()}"
        cause = self._reflector.cause_of(view, reason)
        return f"{reason} ({cause})" if isinstance(cause, str) else reason

    def _many(self, views: list[View]) -> str:
        return f"{len(views):,} groups ({some_of([self._label_of(v.key) for v in views], 3)})"
