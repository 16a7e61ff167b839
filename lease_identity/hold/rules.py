"""What a holder writes and when, and what its writes prove.

Different releases share a namespace, so they must all agree on the format of a Lease.
"""

import contextlib
import enum
import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.rules import Instant
from lease_identity.lease import naming
from lease_identity.lease.annotation_json import write_object
from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Json, Lease, micro_time
from lease_identity.lease.profile import Profile, profile_annotations
from lease_identity.lease.stats import Stats, stats_document
from lease_identity.runtime import timing

_LONGEST_HOSTNAME = 32_768  # Characters; all annotations together may take 256 KiB.
_MOST_TRANSITIONS = 2**31 - 1

_OUR_SPEC = "holderIdentity", "leaseDurationSeconds", "renewTime"


@dataclass(frozen=True)
class OwnLease:
    """The identity of one process: the name of its Lease, and its `holderIdentity`."""

    settings: HolderSettings
    name: str
    holder: str
    owners: tuple[Json, ...] = ()  # The `ownerReferences` of a new Lease.

    def is_holder_of(self, stored: Json) -> bool:
        return bool((stored.get("spec") or {}).get("holderIdentity") == self.holder)

    def renewal(
        self,
        stored: Json | None,
        wall_time: datetime,
        profile: Profile | None = None,
        stats: Stats | None = None,
        writer: str | None = None,
    ) -> Json:
        """The Lease to write. It replaces all that any holder wrote. What others added stays."""
        settings = self.settings
        metadata = dict(stored["metadata"]) if stored else {}
        # If they are left out, the server updates them.
        from_holders = _labels_of_holders(metadata.pop("managedFields", None) or [])
        labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
        if self.owners and not stored:
            metadata["ownerReferences"] = list(self.owners)
        metadata["name"] = self.name
        metadata["namespace"] = settings.namespace
        metadata["labels"] = {
            **{key: text for key, text in labels.items() if key not in from_holders},
            **settings.labels,
            naming.GROUP_LABEL: settings.group,
            naming.HOSTNAME_LABEL: naming.hostname_label(settings.hostname),
        }
        metadata["annotations"] = {
            **{key: text for key, text in annotations.items() if not naming.is_ours(key)},
            **self._about_us(profile or settings.profile, stats),
            **({naming.WRITER_ANNOTATION: writer} if writer else {}),
            naming.HOSTNAME_ANNOTATION: settings.hostname[:_LONGEST_HOSTNAME],
            naming.INTERVAL_ANNOTATION: format_duration(settings.renew_interval),
        }

        now = micro_time(wall_time)
        spec = dict(stored.get("spec") or {}) if stored else {}
        if stored and not self.is_holder_of(stored):
            spec["leaseTransitions"] = min(spec.get("leaseTransitions", 0) + 1, _MOST_TRANSITIONS)
            spec["acquireTime"] = now
        spec["holderIdentity"] = self.holder
        spec["leaseDurationSeconds"] = int(settings.lease_duration)
        spec["acquireTime"] = spec.get("acquireTime") or now
        spec["renewTime"] = now
        return {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": metadata,
            "spec": spec,
        }

    def changed_by_admission(self, sent: Json, stored: Json) -> list[str]:
        """Which of our own fields the server did not store as we sent them."""
        wrote, kept = sent["metadata"], stored["metadata"]
        our_labels = {naming.GROUP_LABEL, naming.HOSTNAME_LABEL, *self.settings.labels}
        labels = _changed_keys(wrote["labels"], kept.get("labels"))
        annotations = _changed_keys(wrote["annotations"], kept.get("annotations"))
        if naming.HOSTNAME_ANNOTATION in (kept.get("annotations") or {}):
            # The server replaces the bytes of a hostname that are not UTF-8.
            annotations = [key for key in annotations if key != naming.HOSTNAME_ANNOTATION]
        spec = _changed_keys(sent["spec"], stored.get("spec"))
        return [
            *(f"the label {key}" for key in labels if key in our_labels),
            *(f"the annotation {key}" for key in annotations if naming.is_ours(key)),
            *(f"spec.{key}" for key in _OUR_SPEC if key in spec),
        ]

    def _about_us(self, profile: Profile, stats: Stats | None) -> dict[str, str]:
        annotations = profile_annotations(profile, self.settings.namespace)
        if profile.key_report is not None:
            annotations[naming.KEY_REPORTER_ANNOTATION] = self.holder
        if stats is not None:
            annotations[naming.STATS_ANNOTATION] = write_object(stats_document(stats))
        return annotations


def _changed_keys(sent: Json, stored: Json | None) -> list[str]:
    return [key for key, value in sent.items() if (stored or {}).get(key) != value]


def _labels_of_holders(managed_fields: list[Json]) -> set[str]:
    """The labels that the server has recorded for a holder, and for nobody else."""
    holders, others = set[str](), set[str]()
    for entry in managed_fields:
        keys = holders if entry.get("manager") == naming.HOLDER_MANAGER else others
        with contextlib.suppress(KeyError, TypeError):  # A client may write any JSON there.
            keys.update(entry["fieldsV1"]["f:metadata"]["f:labels"])
    return {str(key).removeprefix("f:") for key in holders - others}


class Write(NamedTuple):
    """A renewal that has succeeded."""

    lease: Lease
    replaced: Lease | None  # None if it joined the group, for the first time or again.
    sent_at: float


class OtherHolder(NamedTuple):
    """Another process with our stable id."""

    lease: Lease
    renewed_at: float

    def is_live(self, now: float, our_interval: float) -> bool:
        lease = self.lease
        lasts = min(timing.LIVE * (lease.interval or our_interval), lease.duration or 0)
        stopped = lease.released or lease.down or lease.renewed is None
        return not stopped and now < self.renewed_at + lasts


def see_other_holder(
    lease: Lease, before: OtherHolder | None, since: float, at: Instant
) -> OtherHolder:
    """`since` is when we last saw the Lease. A new renewal is not older than that."""
    if before is not None and before.lease.has_renewal_of(lease):
        return OtherHolder(lease, before.renewed_at)
    if (stamped_at := at.whole_second(lease.stamp)) is None:
        return OtherHolder(lease, at.now)
    return OtherHolder(lease, max(since, stamped_at))


def make_own_lease(
    settings: HolderSettings, process_id: UUID, owners: tuple[Json, ...] = ()
) -> OwnLease:
    suffix = str(process_id)
    if settings.stable_id is not None:
        suffix = naming.stable_suffix(settings.stable_id, settings.group)
    holder = f"{naming.hostname_label(settings.hostname)}_{process_id}"
    return OwnLease(settings, name=f"{settings.group}-{suffix}", holder=holder, owners=owners)


class HolderState(enum.StrEnum):
    STARTING = "starting"
    HOLDING = "holding"
    FAILING = "failing"
    PAUSED = "paused"
    DISPLACED = "displaced"
    STOPPED = "stopped"
    REFUSED = "refused"


class Standing(enum.Enum):
    """What is known about writes at one moment."""

    WORKING = enum.auto()
    REFUSED = enum.auto()
    UNTRIED = enum.auto()
    LAPSED = enum.auto()  # No write has failed, and no recent one was tried.


@dataclass
class WriteProof:
    """Proof that Leases can be renewed: a run of our own writes that were on time."""

    interval: float
    state: HolderState = HolderState.STARTING
    latest: float = -math.inf  # When the last successful write was sent.
    run_start: float = math.inf  # When the first write of the present run was answered.
    # Why the last write failed. Kept during a pause, which does not show that writes work again.
    problem: str | None = None
    retried_at: float = -math.inf  # When the first successful write after a failure was sent.
    recovered_at: float = -math.inf  # The same, if a failure or a freeze made the Lease late.

    def succeeded(self, sent: float, now: float) -> None:
        if self.problem is not None:
            self.retried_at = sent
        if not self.on_time(now):
            self.run_start = now
            # While we were frozen, we would not have noticed an outage.
            if self.problem is not None or self.state is HolderState.HOLDING:
                self.recovered_at = sent
        self.state, self.latest, self.problem = HolderState.HOLDING, sent, None

    def failed(self, problem: str) -> None:
        self.state, self.problem = HolderState.FAILING, problem

    def paused(self) -> None:
        self.state = HolderState.PAUSED

    def displaced(self) -> None:
        self.state, self.latest = HolderState.DISPLACED, -math.inf

    def on_time(self, now: float) -> bool:
        return now - self.latest <= timing.ON_TIME * self.interval

    def standing(self, now: float) -> Standing:
        if self.on_time(now):
            return Standing.WORKING
        if self.problem is not None:
            return Standing.REFUSED
        return Standing.UNTRIED if self.state is HolderState.STARTING else Standing.LAPSED


def next_beat(origin: float, sent: float, interval: float, chance: float) -> float:
    """The first renewal after `sent` on the fixed schedule. `chance` is random, from 0 to 1."""
    return origin + ((sent - origin) // interval + 1 + timing.JITTER * chance) * interval
