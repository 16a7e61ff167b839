"""Reading a Lease. Any Lease that the server accepts becomes a small value, without an error."""

import functools
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from lease_identity.lease import naming
from lease_identity.lease.down_note import DownNote, read_note
from lease_identity.lease.durations import parse_duration
from lease_identity.lease.profile import NO_PROFILE, Profile, read_profile
from lease_identity.lease.stats import LONGEST_STATS

Json = dict[str, Any]

# One Lease can be as large as a megabyte, and a view holds thousands.
LONGEST_TEXT = 253
MOST_LABELS = 64


@dataclass(slots=True, kw_only=True)
class Lease:
    """The fields of a Lease that the rules need. Times are seconds since the epoch."""

    name: str
    uid: str
    resource_version: int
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
    namespace: str = ""
    acquire_time: str | None = None
    transitions: int = 0
    profile: Profile = NO_PROFILE
    stats: str | None = None  # Not parsed yet, because it changes with each renewal.
    down: DownNote | None = None  # Only if no renewal has cancelled it.
    writer_namespace: str | None = None  # Of the pod whose token wrote it.

    @property
    def never_renewed(self) -> bool:
        """Whether the server has no record of a renewal after the Lease's creation."""
        return self.stamp is None or self.stamp <= (self.created or 0)

    @property
    def annotated(self) -> bool:
        """Whether lease-identity wrote it. Every release has stated its interval."""
        return self.interval is not None

    @property
    def version(self) -> str | None:
        """The member's own `version`: from its data, or else from its labels."""
        value = self.profile.value_of(naming.VERSION_KEY)
        return dict(self.labels).get(naming.VERSION_KEY) if value is None else value

    @property
    def is_record(self) -> bool:
        """Whether it holds the requirements or the roster of a group, and stands for no member."""
        marks = naming.RECORD_LABEL, naming.ROSTER_LABEL
        return self.group is None and any(key in marks for key, _ in self.labels)

    @property
    def released(self) -> bool:
        """Other software gives up a Lease by clearing its holder. We delete ours instead."""
        return not self.holder

    @property
    def down_reason(self) -> str | None:
        return self.down.reason if self.down else None

    @property
    def ended(self) -> bool:
        """Whether a down note says that the process is gone."""
        return self.down is not None and self.down.ended

    @property
    def stopped_cleanly(self) -> bool:
        return self.released or (self.down is not None and self.down.is_clean)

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
    namespace = sys.intern(metadata.get("namespace", ""))
    stats, down = annotations.get(naming.STATS_ANNOTATION), annotations.get(naming.DOWN_ANNOTATION)
    return Lease(
        name=metadata["name"],
        uid=metadata["uid"],
        resource_version=int(metadata["resourceVersion"]),
        group=group and sys.intern(group),
        hostname=(annotations.get(naming.HOSTNAME_ANNOTATION) or hostname)[:LONGEST_TEXT],
        holder=(spec.get("holderIdentity") or "")[:LONGEST_TEXT],
        labels=tuple(islice(labels.items(), MOST_LABELS)),
        renew_time=spec.get("renewTime"),
        renewed=read_time(spec.get("renewTime")),
        stamp=writes.stamp,
        edited=writes.edited,
        renewed_by_other=writes.renewed_by_other,
        created=_read_whole_second(metadata.get("creationTimestamp")),
        duration=duration if duration and duration > 0 else None,
        interval=_read_interval(annotations.get(naming.INTERVAL_ANNOTATION, "")[:LONGEST_TEXT]),
        deleting=bool(metadata.get("deletionTimestamp")),
        namespace=namespace,
        acquire_time=spec.get("acquireTime"),
        transitions=spec.get("leaseTransitions") or 0,
        writer_namespace=_read_writer(annotations.get(naming.WRITER_ANNOTATION), namespace),
        profile=read_profile(annotations, namespace, spec.get("holderIdentity") or ""),
        stats=stats if stats and len(stats) <= LONGEST_STATS and stats.isascii() else None,
        down=read_note(down, spec.get("renewTime")) if down else None,
    )


def _read_writer(writer: str | None, namespace: str) -> str | None:
    """The text is `ACCOUNT:POD`, or `NAMESPACE/ACCOUNT:NAMESPACE/POD`."""
    if not writer:
        return None
    home, is_elsewhere, _ = writer.partition("/")
    return sys.intern(home) if is_elsewhere and naming.is_namespace(home) else namespace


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


def read_time(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except ValueError:  # The server accepts the year 0000.
        return None


# Many Leases have the same values, and parsing is the slowest part of reading a Lease.
_read_whole_second = functools.lru_cache(maxsize=1024)(read_time)
_read_interval = functools.lru_cache(maxsize=64)(parse_duration)


def micro_time(moment: datetime) -> str:
    """The server refuses a time without all six fractional digits."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
