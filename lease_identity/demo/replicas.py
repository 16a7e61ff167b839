"""The demo's processes. They run in a workspace, so that they all end with the demo."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lease_identity.local.workspace import LOOPBACK, Workspace, ask

NAMESPACE, GROUP = "shop", "checkout"  # With the defaults, the replicas would look like apiservers.
RENEW_SECONDS = 1
LEASE_SECONDS = 10
EXPECTED = 3


@dataclass(frozen=True)
class Program:
    name: str
    log: Path
    process: subprocess.Popen[bytes]

    def has_logged(self, text: str) -> bool:
        return text.encode() in self.log.read_bytes()


@dataclass(frozen=True)
class Replica(Program):
    """Its name is the hostname in its Lease."""

    port: int

    @property
    def metrics_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/metrics"

    def live_count(self) -> float | None:
        """The live count from its /metrics, or None if there is no answer or no count."""
        for line in ask(self.port, "GET", "/metrics").splitlines():
            if line.startswith("lease_identity_leases{") and 'state="live"' in line:
                return float(line.split()[-1])
        return None


class Replicas:
    def __init__(self, kubeconfig: Path) -> None:
        self._kubeconfig = kubeconfig
        self._workspace = Workspace()

    def start(self, hostname: str, version: int = 1) -> Replica:
        port = self._workspace.reserve_port()
        program = self.run(
            hostname,
            "run",
            f"--hostname={hostname}",
            f"--data=version={version}",
            f"--lease-duration={LEASE_SECONDS}s",
            f"--expected={EXPECTED}",
            f"--listen={LOOPBACK}:{port}",
        )
        return Replica(hostname, program.log, program.process, port)

    def run(self, name: str, *arguments: str) -> Program:
        command = [
            *(sys.executable, "-P", "-m", "lease_identity", *arguments),
            f"--kubeconfig={self._kubeconfig}",
            f"--namespace={NAMESPACE}",
            f"--group={GROUP}",
            f"--renew-interval={RENEW_SECONDS}s",
        ]
        environment = {
            variable: value
            for variable, value in os.environ.items()
            if not variable.startswith(("LEASE_IDENTITY_", "KUBECONFIG"))
        }
        log = self._workspace.folder / f"{name}.log"
        return Program(name, log, self._workspace.spawn(command, log, environment))

    def close(self) -> None:
        self._workspace.close()
