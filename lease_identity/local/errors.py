"""The errors of a local control plane."""

OTHER_WAY = "or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl"


class ControlPlaneError(RuntimeError):
    """The control plane could not be installed, started or reached. The message says why."""


class PortTakenError(ControlPlaneError):
    """Another program took a server's port before the server could listen on it."""
