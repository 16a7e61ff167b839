"""The errors of a local control plane."""

from pathlib import Path

_LOG_LINES_SHOWN = 8

OTHER_WAY = "or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl"


class ControlPlaneError(RuntimeError):
    """The control plane could not be installed, started or reached. The message says why."""


class PortTakenError(ControlPlaneError):
    """Another program took a server's port before the server could listen on it."""


def with_log(problem: str, log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines()
    # etcd reports an invalid flag on the first line, before its long usage text.
    if len(lines) > _LOG_LINES_SHOWN:
        lines = [lines[0], "...", *lines[-_LOG_LINES_SHOWN:]]
    return "\n  ".join([f"{problem}. Its log:", *lines])
