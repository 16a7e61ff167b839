"""One kube-apiserver."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Mapping, Sequence

from lease_identity.local.credentials import ADMIN, Credentials
from lease_identity.local.ports import LOOPBACK
from lease_identity.local.server import Server
from lease_identity.local.workspace import Workspace

# /readyz can pass before the built-in namespaces exist.
_READY_PATHS = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")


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
