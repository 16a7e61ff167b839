"""What a new owner must know before it goes on with kopf's record of an object."""

from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from lease_identity.ownership.rules.share import Obstacles, Share

if TYPE_CHECKING:
    from kopf import ProgressRecord


def without_overdue_time(record: "ProgressRecord", now: datetime) -> "ProgressRecord":
    """`timeout=` counts from `started`. The time in which a try waited for an owner must not."""
    started = record.get("started")
    due = record.get("delayed") if record.get("retries") else started
    if not (started and due) or record.get("stopped") or now <= datetime.fromisoformat(due):
        return record
    later = datetime.fromisoformat(started) + (now - datetime.fromisoformat(due))
    return {**record, "started": later.isoformat(timespec="microseconds")}


class Kind(NamedTuple):
    api_version: str
    name: str


def _order(version: str) -> tuple[int, str]:
    """Kubernetes orders the resourceVersions of one kind in this way."""
    return len(version), version


def _is_same_assignment(one: Share, other: Share) -> bool:
    return (one.term, one.epoch, one.ranking) == (other.term, other.epoch, other.ranking)


class FreshVersions:
    """The versions of one kind that show all that the earlier owners of an object did.

    A watch can be seconds behind, and a new owner that trusted it would repeat finished work. But a
    write that we sent when a key was ours comes after all writes of the key's earlier owners. So
    does each later version of any object of that kind. This holds until the roster changes.
    """

    def __init__(self) -> None:
        self._share = Share()
        self._first: dict[Obstacles, str] = {}  # The keys that were still blocked are not covered.

    def wrote(self, version: str, sent_with: Share, now: Share) -> None:
        """A write that changed an object has got this version."""
        if not _is_same_assignment(self._share, now):
            self._share, self._first = now, {}
        if _is_same_assignment(sent_with, now):
            known = self._first.get(sent_with.obstacles, version)
            self._first[sent_with.obstacles] = min(known, version, key=_order)

    def includes(self, key: str, version: str, now: Share) -> bool:
        """The key must be ours `now`."""
        return _is_same_assignment(self._share, now) and any(
            _order(version) >= _order(first) and not obstacles.block(key)
            for obstacles, first in self._first.items()
        )
