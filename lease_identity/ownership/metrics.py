"""The series about keys."""

from collections.abc import Iterator

from lease_identity.ownership.rules.routing import reported_unowned_seconds
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.metrics import Sample, Series, labels_of
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.view import View

_UNOWNED = Series(
    "unowned_keys_seconds",
    "For how long some of the group's keys have had no owner; absent if that is not known.",
)
_UNOWNED_TOTAL = Series(
    "unowned_keys_seconds_total", "The time in which this member knew of keys with no owner."
)
_HANDOVERS = Series("key_handovers_total", "How often this member got a new share of the keys.")
_LOST = Series("lost_claims_total", "Claims that were lost before their block ended.")
_CLAIMS = Series("claims", "Keys on which this member has an open claim.", by="state")


class KeyMetrics:
    def __init__(self, views: GroupViews, taker: KeyTaker | None = None) -> None:
        self._views = views
        self._taker = taker

    def samples(self) -> Iterator[Sample]:
        taker = self._taker if self._taker and self._taker.holdings.takes_keys else None
        if taker is not None:
            yield _UNOWNED_TOTAL, None, round(taker.keeper.unowned_total, 3)
            yield _HANDOVERS, None, taker.keeper.handovers
            yield _LOST, None, taker.holdings.lost_claims
            yield _CLAIMS, None, taker.holdings.count_claims()
        for view in self._views:
            is_ours = taker is not None and view is self._views.named[0]
            seconds = taker.keeper.unowned_seconds if taker and is_ours else None
            if (seconds := _reported(view) if seconds is None else seconds) is not None:
                yield _UNOWNED, labels_of(*view.key), round(seconds, 3)


def _reported(view: View) -> float | None:
    if not any(each.lease.profile.key_report for each in view.store.leases.values()):
        return None  # Most groups take no keys, and a snapshot costs more.
    group = view.snapshot(monotonic())
    return reported_unowned_seconds(group) if isinstance(group, Current) else None
