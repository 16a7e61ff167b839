"""A control plane set up for the other helpers."""

from lease_identity.local import ControlPlane
from tests.support.programs import require_unshare

# The helpers use their own user, so that the audit log separates them from the product.
HARNESS_USER = "harness"

_AUDIT_POLICY = [
    {"level": "None", "users": ["system:apiserver"]},
    {
        "level": "Metadata",
        "resources": [
            {"group": "coordination.k8s.io", "resources": ["leases"]},
            {"group": "", "resources": ["namespaces", "events", "pods"]},
            {"group": "events.k8s.io", "resources": ["events"]},
            {"group": "example.com", "resources": ["widgets", "widgets/status"]},
        ],
    },
]


def audited_plane(*, users=None, **options) -> ControlPlane:
    """A `ControlPlane`, not yet started, that `AdminApi` can work with."""
    users = {**(users or {}), HARNESS_USER: ["system:masters"]}
    return ControlPlane(users=users, audit_policy=_AUDIT_POLICY, **options)


def hostname_prefix(hostname: str) -> list[str]:
    """A command prefix under which a program sees another hostname."""
    __tracebackhide__ = True  # A skip then names the test, not this line.
    return require_unshare("--uts", "sh", "-c", 'hostname "$0" && exec "$@"', hostname)
