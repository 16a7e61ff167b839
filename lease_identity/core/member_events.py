"""The Kubernetes Events about a member.

Every instance gives the same name to the Event about the same thing. So the API accepts only the
first, and no leader is needed.
"""

import hashlib
from typing import NamedTuple

from lease_identity.core import naming
from lease_identity.core.changes import Change
from lease_identity.core.lease import Lease
from lease_identity.core.state import State
from lease_identity.core.text import printable

# The API keeps an Event for an hour by default. An instance that starts later must not repeat it.
_OLDEST_EVENT_SECONDS = 1800
_LONGEST_NOTE_BYTES = 1024


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str | None


class MemberEvent(NamedTuple):
    type: str
    reason: str
    action: str
    note: str
    lease: Lease
    renew_time: str | None  # Of the last renewal before the member went down.

    @property
    def subjects(self) -> list[Subject]:
        """The pod is the better place, but we may have no permission in its namespace."""
        lease, pod = self.lease, self.lease.profile.pod
        itself = Subject("coordination.k8s.io/v1", "Lease", lease.namespace, lease.name, lease.uid)
        return [Subject("v1", "Pod", pod.namespace, pod.name, pod.uid), itself] if pod else [itself]

    def name_on(self, subject: Subject) -> str:
        facts = naming.to_bytes(f"{self.lease.uid} {self.reason} {self.renew_time}")
        return f"{subject.name[:200].rstrip('.-')}.{hashlib.sha256(facts).hexdigest()[:20]}"


def event_for(change: Change) -> MemberEvent | None:
    lease, before, observed = change.lease, change.lease_before, change.observed
    if change.kind == "back" and before is not None and change.state_before is not State.INVALID:
        note = f"{_member(lease)} is live again"
        return MemberEvent("Normal", "MemberBack", "Observe", note, lease, before.renew_time)
    if change.kind not in ("stale", "expired") or observed is None:
        return None
    if before is None:
        recent = change.view.as_of - observed.renewal.at < _OLDEST_EVENT_SECONDS
        return down_event(lease) if recent and change.kind == "stale" else None
    # With a new renewal, it came back and went down again since we last looked.
    went_down = change.state_before is State.LIVE or not before.has_renewal_of(lease)
    return down_event(lease) if went_down else None


def down_event(lease: Lease) -> MemberEvent:
    if lease.released:
        cause = "it has released its Lease"
    else:
        cause = str(lease.down or f"its Lease has not been renewed since {lease.renew_time}")
    note = _cut(f"{_member(lease)} is down: {cause}")
    kind = "Normal" if lease.stopped_cleanly else "Warning"
    return MemberEvent(kind, "MemberDown", "Observe", note, lease, lease.renew_time)


def collected_event(lease: Lease, why: str) -> MemberEvent:
    note = _cut(f"Deleted the Lease {lease.name} of group {lease.group}: {why}")
    return MemberEvent("Normal", "LeaseCollected", "Delete", note, lease, lease.renew_time)


def _member(lease: Lease) -> str:
    return f"Member {lease.name} of group {lease.group}"


def _cut(note: str) -> str:
    shown = printable(note, _LONGEST_NOTE_BYTES).encode()
    return shown[:_LONGEST_NOTE_BYTES].decode(errors="ignore")
