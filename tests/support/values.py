"""Leases and clocks as plain values, for tests of the pure rules."""

from hypothesis import HealthCheck, settings

from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.rules import Instant
from lease_identity.lease.lease import Lease

EPOCH = 1_800_000_000  # The server's time when our monotonic clock reads 0.
NAMESPACE = "kube-apiserver-lease"

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)


def at(now: float) -> Instant:
    return Instant(now, EPOCH + now)


def lease(name="a", *, renewed=0.0, skew=0.0, version=1, **fields) -> Lease:
    """An old Lease that was last renewed when our clock read `renewed`."""
    defaults = {
        "name": name,
        "uid": f"uid-{name}",
        "resource_version": version,
        "namespace": NAMESPACE,
        "group": "g",
        "hostname": "host",
        "holder": f"holder-{name}",
        "labels": (),
        "renew_time": f"time-{renewed}",
        "renewed": EPOCH + renewed + skew,
        "stamp": (EPOCH + renewed) // 1,
        "edited": False,
        "renewed_by_other": False,
        "created": EPOCH - 1_000_000,
        "duration": 3600,
        "interval": 10.0,
        "deleting": False,
    }
    return Lease(**defaults | fields)


def make_profile(namespace, **settings):
    return HolderSettings(namespace=namespace, **settings).profile
