"""Reading a Lease. Any Lease that the server accepts becomes a small value, without an error."""

import functools
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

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
    created: float | None
    duration: int | None
    interval: float | None
    deleting: bool

    @property
    def never_renewed(self) -> bool:
        """Whether the server has no record of a renewal after the Lease's creation."""
        return self.stamp is None or self.stamp <= (self.created or 0)


def read_lease(body: Mapping[str, Any]) -> Lease:
    metadata = body["metadata"]
    spec = body.get("spec") or {}
    labels = dict(metadata.get("labels") or {})
    annotations = metadata.get("annotations") or {}
    group = labels.pop(naming.GROUP_LABEL, None)
    hostname = labels.pop(naming.HOSTNAME_LABEL, "")
    duration = spec.get("leaseDurationSeconds")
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
        stamp=_read_stamp(metadata.get("managedFields") or ()),
        created=_read_whole_second(metadata.get("creationTimestamp")),
        duration=duration if duration and duration > 0 else None,
        interval=_read_interval(annotations.get(naming.INTERVAL_ANNOTATION, "")[:LONGEST_TEXT]),
        deleting=bool(metadata.get("deletionTimestamp")),
    )


def _read_stamp(managed_fields: Any) -> float | None:
    stamp = None
    for entry in managed_fields:
        # A client may write any JSON into fieldsV1.
        fields = entry.get("fieldsV1")
        spec = fields.get("f:spec") if isinstance(fields, dict) else None
        if isinstance(spec, dict) and "f:renewTime" in spec:
            time = _read_whole_second(entry.get("time"))
            if time is not None and (stamp is None or time > stamp):
                stamp = time
    return stamp


def _read_time(text: str | None) -> float | None:
    try:
        return isoparse(text).timestamp() if text else None
    except (ValueError, OverflowError):  # The server accepts the year 0000.
        return None


# Many Leases have the same values, and parsing is the slowest part of reading a Lease.
_read_whole_second = functools.lru_cache(maxsize=1024)(_read_time)
_read_interval = functools.lru_cache(maxsize=64)(parse_duration)
