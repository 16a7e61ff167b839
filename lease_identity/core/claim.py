"""Writing a Lease. Different releases share a namespace, so they must all agree on this format."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from lease_identity.core import naming
from lease_identity.core.annotation_json import write_object
from lease_identity.core.durations import format_duration
from lease_identity.core.lease import Json
from lease_identity.core.profile import Profile, profile_annotations
from lease_identity.core.settings import HolderSettings
from lease_identity.core.stats import Stats, stats_document

_LONGEST_HOSTNAME = 32_768  # Characters; all annotations together may take 256 KiB.
_MOST_TRANSITIONS = 2**31 - 1
# Each renewal removes these and the data, and writes only its own. So a predecessor's do not stay.
_REPLACED = naming.PROFILE_ANNOTATIONS | {
    naming.STATS_ANNOTATION,
    naming.DOWN_ANNOTATION,
    naming.AUTHOR_ANNOTATION,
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
        if annotations and self.settings.stable_id is not None:
            annotations[naming.AUTHOR_ANNOTATION] = self.holder
        return annotations


def micro_time(moment: datetime) -> str:
    """The server refuses a time without all six fractional digits."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def make_claim(settings: HolderSettings, process_id: UUID) -> Claim:
    suffix = str(process_id)
    if settings.stable_id is not None:
        suffix = naming.stable_suffix(settings.stable_id, settings.group)
    holder = f"{naming.hostname_label(settings.hostname)}_{process_id}"
    return Claim(settings, name=f"{settings.group}-{suffix}", holder=holder)
