"""The Lease is the stored format: releases share a namespace during every rolling update."""

from datetime import UTC, datetime
from uuid import UUID

from lease_identity.hold.rules import make_own_lease
from lease_identity.hold.settings import HolderSettings
from lease_identity.lease.lease import read_lease

PROCESS = UUID("5f0c1d0e-8f6b-4c59-9d0a-2b1c7e3a4f66")
WHOLE_SECOND = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
WRITTEN = {
    "apiVersion": "coordination.k8s.io/v1",
    "kind": "Lease",
    "metadata": {
        "name": "kube-apiserver-5f0c1d0e-8f6b-4c59-9d0a-2b1c7e3a4f66",
        "namespace": "kube-apiserver-lease",
        "labels": {"k8s.io/component": "kube-apiserver", "kubernetes.io/hostname": "node-1"},
        "annotations": {
            "lease-identity/hostname": "node-1",
            "lease-identity/renew-interval": "10s",
        },
    },
    "spec": {
        "holderIdentity": "node-1_5f0c1d0e-8f6b-4c59-9d0a-2b1c7e3a4f66",
        "leaseDurationSeconds": 3600,
        "acquireTime": "2026-01-02T03:04:05.000000Z",
        "renewTime": "2026-01-02T03:04:05.000000Z",
    },
}


def stored(**metadata):
    return WRITTEN | {
        "metadata": WRITTEN["metadata"] | {"uid": "u", "resourceVersion": "7", **metadata}
    }


def test_what_is_written():
    claim = make_own_lease(HolderSettings(hostname="node-1"), PROCESS)
    assert claim.renewal(None, WHOLE_SECOND) == WRITTEN


def test_what_is_read():
    lease = read_lease(stored())
    assert (lease.group, lease.hostname, lease.labels) == ("kube-apiserver", "node-1", ())
    assert (lease.interval, lease.duration, lease.renewed) == (10, 3600, WHOLE_SECOND.timestamp())


def test_the_stamp_is_the_latest_entry_that_owns_the_renew_time():
    def entry(second, fields):
        return {"time": f"1970-01-01T00:00:{second}Z", "fieldsV1": fields}

    owner = {"f:spec": {"f:renewTime": {}}}
    others = [entry(50, {"f:metadata": {}}), entry(51, {"f:spec": 1}), entry(52, []), {}]
    lease = read_lease(stored(managedFields=[entry(20, owner), entry(10, owner), *others]))
    assert (lease.stamp, lease.edited, lease.renewed_by_other) == (20, True, True)

    holder = {"f:spec": {"f:renewTime": {}, "f:holderIdentity": {}}}
    lease = read_lease(stored(managedFields=[entry(20, holder), entry(10, {"f:metadata": {}})]))
    assert (lease.stamp, lease.edited, lease.renewed_by_other) == (20, False, False)


def test_a_takeover_counts_a_transition_and_keeps_unknown_fields():
    before = stored()
    before["spec"] = before["spec"] | {"preferredHolder": "x", "leaseTransitions": 4}
    claim = make_own_lease(HolderSettings(hostname="node-2", stable_id="vm"), PROCESS)
    assert claim.renewal(before, WHOLE_SECOND.replace(year=2027))["spec"] == {
        "holderIdentity": "node-2_5f0c1d0e-8f6b-4c59-9d0a-2b1c7e3a4f66",
        "leaseDurationSeconds": 3600,
        "acquireTime": "2027-01-02T03:04:05.000000Z",
        "renewTime": "2027-01-02T03:04:05.000000Z",
        "leaseTransitions": 5,
        "preferredHolder": "x",
    }
