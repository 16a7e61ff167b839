"""The JSON of `status -o json`, `/v1/members` and `/v1/targets`."""

from collections.abc import Iterable, Mapping
from typing import Any

from lease_identity.lease.profile import Pod
from lease_identity.lease.requirements import Requirements, requirements_document
from lease_identity.lease.stats import stats_document
from lease_identity.pods.rules.missing import MissingPod
from lease_identity.pods.rules.status import PodStatus
from lease_identity.pods.settings import Expected
from lease_identity.view.rules.member import Member, count_states
from lease_identity.view.rules.scope import GroupKey, Scope
from lease_identity.view.rules.state import State

# The characters of a Kubernetes key that Prometheus does not accept in the name of a label.
_TO_LABEL_NAME = str.maketrans("-./", "___")


def group_document(
    scope: Scope,
    group: GroupKey,
    expected: Expected | None,
    states: Iterable[State],
    missing: Iterable[MissingPod] | None,
    requirements: Requirements | None,
    not_current: str | None = None,
) -> dict[str, Any]:
    """The caller fills in the `members`. Among all groups, one may be `not_current`."""
    least, most = expected or (None, None)
    return {
        "namespace": group.namespace,
        **({"group": group.name} if scope.all_groups else {}),
        "selector": scope.description_of(group),
        "expected": least,
        "expectedMax": most,
        **({"notCurrent": not_current} if not_current else {}),
        "counts": None if not_current else count_states(states),
        "missing": None if missing is None else [*map(_missing_document, missing)],
        "requirements": None if requirements is None else requirements_document(requirements),
        "members": None if not_current else [],
    }


def member_document(member: Member, pod_status: PodStatus | None = None) -> dict[str, Any]:
    return {
        "name": member.name,
        "hostname": member.hostname or None,
        "holder": member.holder or None,
        "state": member.state,
        "ageSeconds": None if member.age_seconds is None else round(member.age_seconds, 1),
        "renewTime": member.renew_time,
        "leaseDurationSeconds": member.lease_duration_seconds,
        "labels": member.labels,
        "namespace": member.namespace,
        "group": member.group,
        "pod": member.pod and _pod_document(member.pod, pod_status),
        "address": member.address,
        "data": member.data,
        "version": member.version,
        "draining": member.draining,
        "takesKeys": member.takes_keys,
        "reason": member.reason,
        "message": member.message,
        "ended": member.ended,
        "acquireTime": member.acquire_time,
        "leaseTransitions": member.lease_transitions,
        "stats": member.stats and stats_document(member.stats),
        "unmet": member.unmet,
    }


def target_document(member: Member, pod_status: PodStatus | None = None) -> dict[str, Any]:
    """A target for Prometheus's HTTP discovery. Its labels are only for relabelling."""
    pod = member.pod
    labels = {
        "namespace": member.namespace,
        "group": member.group,
        "name": member.name,
        "hostname": member.hostname,
        "draining": str(member.draining).lower(),
        "pod_namespace": pod and pod.namespace,
        "pod_name": pod and pod.name,
        "pod_uid": pod and pod.uid,
        "pod_node": pod_status and pod_status.node,
        **_discovery_labels("label", member.labels),
        **_discovery_labels("data", member.data),
    }
    return {
        "targets": [member.address],
        "labels": {f"__meta_lease_identity_{name}": text for name, text in labels.items() if text},
    }


def _discovery_labels(kind: str, values: Mapping[str, str]) -> dict[str, str]:
    """Several keys may give one name. Then the key that needs no change wins, or else the last."""
    names = {key: key.translate(_TO_LABEL_NAME) for key in sorted(values)}
    return {f"{kind}_{name}": values.get(name, values[key]) for key, name in names.items()}


def _missing_document(missing: MissingPod) -> dict[str, Any]:
    seconds = missing.since_seconds
    return {
        "pod": missing.pod,
        "node": missing.node,
        "reason": missing.reason,
        "message": missing.message,
        "sinceSeconds": None if seconds is None else round(seconds),
    }


def _pod_document(pod: Pod, status: PodStatus | None) -> dict[str, Any]:
    document: dict[str, Any] = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
    if status is None:
        return document
    conditions = [
        {
            "type": each.type,
            "status": each.status,
            "reason": each.reason,
            "lastTransitionTime": each.last_transition_time,
        }
        for each in status.conditions
    ]
    return document | {
        "node": status.node,
        "ips": status.ips,
        "conditions": conditions,
        "deletionTime": status.deletion_time,
    }
