"""etcd and kube-apiserver: child processes with a port, a log and a readiness check."""

import contextlib
import http.client
import json
import os
import platform
import ssl
import subprocess
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from lease_identity.local.credentials import ADMIN, Credentials
from lease_identity.local.errors import ControlPlaneError, PortTakenError, with_log
from lease_identity.local.workspace import LOOPBACK, Workspace, ask

_START_TIMEOUT = 120.0
_PORT_ATTEMPTS = 5

# /readyz can pass before the built-in namespaces exist.
_READY_PATHS = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")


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
        return ControlPlaneError(with_log(f"{self._name} {what}", self.log))

    def _environment(self) -> Mapping[str, str]:
        return os.environ

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _is_ready(self) -> bool:
        """Whether this server answers, and not another server that took its port."""


class Etcd(Server):
    def __init__(self, workspace: Workspace, binary: Path, flags: Sequence[str]) -> None:
        super().__init__("etcd", workspace)
        self._binary = binary
        self._flags = flags
        self._member_name = uuid.uuid4().hex

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def _command(self) -> list[str]:
        return [
            str(self._binary),
            f"--name={self._member_name}",
            f"--data-dir={self._workspace.folder / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls=http://{LOOPBACK}:0",
            # The data is thrown away, and a busy disk would slow down every write.
            "--unsafe-no-fsync",
            *self._flags,
        ]

    def _environment(self) -> Mapping[str, str]:
        # etcd refuses to start if a variable and a flag set the same thing.
        kept = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        if platform.machine() in ("aarch64", "arm64"):
            kept["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 does not start there without it
        return kept

    def _is_ready(self) -> bool:
        return self._member_name in ask(self.port, "POST", "/v3/cluster/member/list", "{}")


class ApiServer(Server):
    """One apiserver of a `ControlPlane`: `url`, `kubeconfig`, `pid`, `log`, `stop()`, `start()`."""

    def __init__(
        self,
        name: str,
        workspace: Workspace,
        credentials: Credentials,
        program: Sequence[str],
        flags: Sequence[str],
    ) -> None:
        super().__init__(name, workspace)
        self._credentials = credentials
        self._program = program
        self._flags = flags
        self.kubeconfig = workspace.folder / f"{name}.kubeconfig"

    @property
    def url(self) -> str:
        return f"https://{LOOPBACK}:{self.port}"

    def start(self) -> None:
        """Start it if it is not running, and wait until it is ready. It keeps its certificate."""
        super().start()
        if not self.kubeconfig.exists():
            token = self._credentials.tokens[ADMIN]
            self._credentials.write_kubeconfig(self.kubeconfig, self.url, token)

    def request(
        self, method: str, path: str, body: Mapping[str, object] | None = None, timeout: float = 30
    ) -> tuple[int, bytes]:
        """Send one request as the admin, and return the reply's status and body."""
        trust = ssl.create_default_context(cafile=self._credentials.certificate_file)
        headers = {
            "Authorization": f"Bearer {self._credentials.tokens[ADMIN]}",
            "Content-Type": "application/json",
        }
        connection = http.client.HTTPSConnection(
            LOOPBACK, self.port, timeout=timeout, context=trust
        )
        with contextlib.closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def _command(self) -> list[str]:
        return [
            *self._program,
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            # The default reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            f"--cert-dir={self._credentials.certificate_file.parent}",
            f"--token-auth-file={self._credentials.token_file}",
            f"--service-account-key-file={self._credentials.signing_key_file}",
            f"--service-account-signing-key-file={self._credentials.signing_key_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            *self._flags,
        ]

    def _is_ready(self) -> bool:
        try:
            return all(self.request("GET", path, timeout=2)[0] == 200 for path in _READY_PATHS)
        except (OSError, http.client.HTTPException):
            return False
