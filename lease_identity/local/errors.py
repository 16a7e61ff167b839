"""The errors of a local control plane."""


class ControlPlaneError(RuntimeError):
    """The control plane could not be installed, started or reached. The message says why."""


class PortTakenError(ControlPlaneError):
    """Another program took a server's port before the server could listen on it."""
