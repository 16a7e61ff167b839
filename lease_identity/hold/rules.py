"""Writing a Lease. Different releases share a namespace, so they must all agree on this format."""

import enum
import math
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from lease_identity.hold.settings import HolderSettings
from lease_identity.lease import naming
from lease_identity.lease.annotation_json import write_object
from lease_identity.lease.durations import format_duration
from lease_identity.lease.lease import Json, micro_time
from lease_identity.lease.profile import Profile, profile_annotations
from lease_identity.lease.stats import Stats, stats_document
from lease_identity.runtime import timing

_LONGEST_HOSTNAME = 32_768  # Characters; all annotations together may take 256 KiB.
_MOST_TRANSITIONS = 2**31 - 1
# Each renewal removes these and the data, and writes only its own. So a predecessor's do not stay.
_REPLACED = naming.PROFILE_ANNOTATIONS | {
    naming.STATS_ANNOTATION,
    naming.DOWN_ANNOTATION,
    naming.WRITE_TEST_ANNOTATION,
}


@dataclass(frozen=True)
class Claim:
    """The identity of one process: the name of its Lease, and its `holderIdentity`."""

    settings: HolderSettings
    name: str
    holder: str

    def is_holder_of(self, stored: Json) -> bool:
        return bool((stored.get("spec") or {}).get("holderIdentity") == self.holder)

    def renewal(
        self,
        stored: Json | None,
        wall_time: datetime,
        profile: Profile | None = None,
        stats: Stats | None = None,
    ) -> Json:
        """The Lease to write: the stored Lease with our fields set. Fields added by others stay."""
        settings = self.settings
        metadata = dict(stored["metadata"]) if stored else {}
        metadata.pop("managedFields", None)  # If they are left out, the server updates them.
        metadata["name"] = self.name
        metadata["namespace"] = settings.namespace
        metadata["labels"] = {
            **(metadata.get("labels") or {}),
            **settings.labels,
            naming.GROUP_LABEL: settings.group,
            naming.HOSTNAME_LABEL: naming.hostname_label(settings.hostname),
        }
        metadata["annotations"] = {
            **{
                key: text
                for key, text in (metadata.get("annotations") or {}).items()
                if key not in _REPLACED and not key.startswith(naming.DATA_PREFIX)
            },
            **self._about_us(profile or settings.profile, stats),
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

    def _about_us(self, profile: Profile, stats: Stats | None) -> dict[str, str]:
        annotations = profile_annotations(profile, self.settings.namespace)
        if stats is not None:
            annotations[naming.STATS_ANNOTATION] = write_object(stats_document(stats))
        return annotations


def make_claim(settings: HolderSettings, process_id: UUID) -> Claim:
    suffix = str(process_id)
    if settings.stable_id is not None:
        suffix = naming.stable_suffix(settings.stable_id, settings.group)
    holder = f"{naming.hostname_label(settings.hostname)}_{process_id}"
    return Claim(settings, name=f"{settings.group}-{suffix}", holder=holder)


class HolderState(enum.StrEnum):
    STARTING = "starting"
    HOLDING = "holding"
    FAILING = "failing"
    PAUSED = "paused"
    DISPLACED = "displaced"
    STOPPED = "stopped"


@dataclass
class Renewals:
    """The renewals of one holder. A run of on-time renewals is our only proof that writes work."""

    interval: float
    state: HolderState = HolderState.STARTING
    latest: float = -math.inf  # When the last successful write was sent.
    run_start: float = math.inf  # When the first renewal of the present run was answered.
    last_failed: bool = False  # Kept during a pause, which does not show that writes work again.
    retried_at: float = -math.inf  # When the first successful write after a failure was sent.
    recovered_at: float = -math.inf  # The same, if a failure or a freeze made the Lease late.

    def succeeded(self, sent: float, now: float) -> None:
        if self.last_failed:
            self.retried_at = sent
            if not self.on_time(now):
                self.recovered_at = sent
        elif self.state is HolderState.HOLDING and not self.on_time(now):
            self.recovered_at = sent  # We were frozen, and would not have noticed an outage.
        if not self.on_time(now):
            self.run_start = now
        self.latest = sent
        self.state, self.last_failed = HolderState.HOLDING, False

    def failed(self) -> None:
        self.state, self.last_failed = HolderState.FAILING, True

    def paused(self) -> None:
        self.state = HolderState.PAUSED

    def displaced(self) -> None:
        self.state = HolderState.DISPLACED
        self.latest = -math.inf

    def on_time(self, now: float) -> bool:
        return now - self.latest <= timing.ON_TIME * self.interval

    def refused(self, now: float) -> bool:
        """Whether our writes are not succeeding, so that other holders' writes may fail too."""
        return (self.last_failed or self.state is HolderState.STARTING) and not self.on_time(now)


def next_beat(origin: float, sent: float, interval: float, chance: float) -> float:
    """The first renewal after `sent` on the fixed schedule. `chance` is random, from 0 to 1."""
    return origin + ((sent - origin) // interval + 1 + timing.JITTER * chance) * interval


class Witness:
    def __init__(self, interval: float) -> None:
        self.renewals = Renewals(interval)
        self.problem: str | None = None  # Why the last dry run failed, until there is proof again.
        self._retry_at = -math.inf

    def dry_run_at(self) -> float:
        renewals = self.renewals
        return max(self._retry_at, renewals.latest + timing.TRIAL_PAUSE * renewals.interval)

    def proved(self, sent_at: float, now: float) -> None:
        if sent_at > self.renewals.latest:
            self.renewals.succeeded(sent_at, now)
            self.problem, self._retry_at = None, -math.inf

    def refused(self, problem: str, retry_at: float) -> None:
        self.renewals.failed()
        self.problem, self._retry_at = problem, retry_at
