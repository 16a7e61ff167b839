"""A real etcd and kube-apiserver on loopback, for the demo and for tests, including your own.

    with ControlPlane() as plane:
        subprocess.run([plane.kubectl, "--kubeconfig", plane.kubeconfig, "get", "leases", "-A"])

There is no controller manager and no kubelet: no Pod runs, and a deleted namespace stays
Terminating. The apiserver has TLS and RBAC, but any local user can read etcd, so store no secrets.
"""

from lease_identity.local.errors import ControlPlaneError
from lease_identity.local.plane import ControlPlane
from lease_identity.local.servers import ApiServer

__all__ = ["ApiServer", "ControlPlane", "ControlPlaneError"]
