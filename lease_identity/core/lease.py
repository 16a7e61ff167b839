"""Reading a Lease. Any Lease that the server accepts becomes a small value, without an error."""

import functools
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from dateutil.parser import isoparse

from lease_identity.core import naming
from lease_identity.core.durations import parse_duration

Json = dict[str, Any]

# One Lease can be as large as a megabyte, and a view holds thousands.
LONGEST_TEXT = 253
MOST_LABELS = 64


@dataclass(slots=True, kw_only=True)
class Lease:
    """The fields of a Lease that the rules need. Times are seconds since the epoch."""

    name: str
    uid: str
    version: int
    group: str | None
    hostname: str
    holder: str
    labels: tuple[tuple[str, str], ...]  # Without the group and hostname labels.
    renew_time: str | None  # As stored, even if it cannot be parsed.
    renewed: float | None  # renewTime, by the holder's clock.
    stamp: float | None  # The same renewal, by the server's clock.
    edited: bool  # Another field manager wrote to the Lease after this renewal.
    renewed_by_other: bool  # The writer of renewTime did not write holderIdentity.
    created: float | None
    duration: int | None
    interval: float | None
    deleting: bool

    @property
    def never_renewed(self) -> bool:
        """Whether the server has no record of a renewal after the Lease's creation."""
        return self.stamp is None or self.stamp <= (self.created or 0)

    @property
    def released(self) -> bool:
        """Other software gives up a Lease by clearing its holder. We delete ours instead."""
        return not self.holder

    def has_renewal_of(self, other: "Lease") -> bool:
        ours = self.uid, self.holder, self.renew_time
        return ours == (other.uid, other.holder, other.renew_time)


class _Writes(NamedTuple):
    stamp: float | None
    edited: bool
    renewed_by_other: bool


def read_lease(body: Mapping[str, Any]) -> Lease:
    metadata = body["metadata"]
    spec = body.get("spec") or {}
    labels = dict(metadata.get("labels") or {})
    annotations = metadata.get("annotations") or {}
    group = labels.pop(naming.GROUP_LABEL, None)
    hostname = labels.pop(naming.HOSTNAME_LABEL, "")
    duration = spec.get("leaseDurationSeconds")
    writes = _read_writes(metadata.get("managedFields") or ())
    return Lease(
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        group=group and sys.intern(group),
        hostname=(annotations.get(naming.HOSTNAME_ANNOTATION) or hostname)[:LONGEST_TEXT],
        holder=(spec.get("holderIdentity") or "")[:LONGEST_TEXT],
        labels=tuple(islice(labels.items(), MOST_LABELS)),
        renew_time=spec.get("renewTime"),
        renewed=_read_time(spec.get("renewTime")),
        stamp=writes.stamp,
        edited=writes.edited,
        renewed_by_other=writes.renewed_by_other,
        created=_read_whole_second(metadata.get("creationTimestamp")),
        duration=duration if duration and duration > 0 else None,
        interval=_read_interval(annotations.get(naming.INTERVAL_ANNOTATION, "")[:LONGEST_TEXT]),
        deleting=bool(metadata.get("deletionTimestamp")),
    )


def _read_writes(managed_fields: Any) -> _Writes:
    stamp, latest, by_other = None, -math.inf, False
    for entry in managed_fields:
        if (time := _read_whole_second(entry.get("time"))) is None:
            continue
        latest = max(latest, time)
        # A client may write any JSON into fieldsV1.
        fields = entry.get("fieldsV1")
        spec = fields.get("f:spec") if isinstance(fields, dict) else None
        if isinstance(spec, dict) and "f:renewTime" in spec and (stamp is None or time > stamp):
            stamp, by_other = time, "f:holderIdentity" not in spec
    return _Writes(stamp, stamp is not None and latest > stamp, by_other)


def _read_time(text: str | None) -> float | None:
    try:
        return isoparse(text).timestamp() if text else None
    except (ValueError, OverflowError):  # The server accepts the year 0000.
        return None


# Many Leases have the same values, and parsing is the slowest part of reading a Lease.
_read_whole_second = functools.lru_cache(maxsize=1024)(_read_time)
_read_interval = functools.lru_cache(maxsize=64)(parse_duration)
