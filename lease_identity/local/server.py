"""What etcd and kube-apiserver share: a child process with a port, a log and a readiness check."""

import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping

from lease_identity.local.errors import ControlPlaneError, PortTakenError
from lease_identity.local.workspace import Workspace

_START_TIMEOUT = 120.0
_PORT_ATTEMPTS = 5
_LOG_LINES_SHOWN = 8


class Server(ABC):
    def __init__(self, name: str, workspace: Workspace) -> None:
        self._name = name
        self._workspace = workspace
        self._process: subprocess.Popen[bytes] | None = None
        self._has_served = False
        self.port = workspace.reserve_port()
        self.log = workspace.folder / f"{name}.log"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        """The id of the running process, for sending signals. It changes with each start."""
        if self._process is None or not self.running:
            raise ControlPlaneError(f"{self._name} is not running")
        return self._process.pid

    def start(self) -> None:
        """Start it if it is not running, and wait until it is ready. A restart keeps the port."""
        if self.running:
            self._wait_until_ready()
            return
        for attempt in range(1, _PORT_ATTEMPTS + 1):
            try:
                self._launch()
            except PortTakenError:
                # After the server has run once, clients know its port, so the port cannot change.
                if self._has_served or attempt == _PORT_ATTEMPTS:
                    raise
                self.port = self._workspace.reserve_port()
            else:
                self._has_served = True
                return

    def stop(self) -> None:
        """Kill the process, as a crash would, and return when it is gone."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _launch(self) -> None:
        self._process = self._workspace.spawn(self._command(), self.log, self._environment())
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def _wait_until_ready(self) -> None:
        assert self._process is not None
        deadline = time.monotonic() + _START_TIMEOUT
        while not self._is_ready():
            if (status := self._process.poll()) is not None:
                if "address already in use" in self.log.read_text(errors="replace"):
                    raise PortTakenError(f"{self._name} cannot listen: port {self.port} is in use")
                raise self._failure(f"exited with status {status}")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_TIMEOUT:.0f}s")
            time.sleep(0.05)

    def _failure(self, what: str) -> ControlPlaneError:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        # etcd reports an invalid flag on the first line, before its long usage text.
        if len(lines) > _LOG_LINES_SHOWN:
            lines = [lines[0], "...", *lines[-_LOG_LINES_SHOWN:]]
        return ControlPlaneError("\n  ".join([f"{self._name} {what}. Its log:", *lines]))

    def _environment(self) -> Mapping[str, str]:
        return os.environ

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _is_ready(self) -> bool:
        """Whether this server answers, and not another server that took its port."""
