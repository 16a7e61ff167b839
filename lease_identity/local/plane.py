"""The control plane as a whole: what starts in which order, and who may log in."""

import http.client
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lease_identity.local.binaries import Binaries, find_binaries
from lease_identity.local.credentials import Credentials
from lease_identity.local.errors import ControlPlaneError
from lease_identity.local.servers import ApiServer, Etcd
from lease_identity.local.workspace import Workspace

_TOKEN_SECONDS = 24 * 3600


@dataclass(frozen=True)
class _Running:
    binaries: Binaries
    workspace: Workspace
    credentials: Credentials
    etcd: Etcd
    apiservers: list[ApiServer]


class ControlPlane:
    """etcd and kube-apiserver, which run until the `with` block ends.

    `version` is a Kubernetes release such as "1.29"; by default, the newest at the first download.
    `users` maps extra user names to their groups, for `kubeconfig_for_user`.
    `audit_policy` is a list of audit.k8s.io/v1 rules, and turns `audit_log` on.
    `apiserver_flags` and `etcd_flags` come last on the command lines.
    `apiserver_prefix` is like `prefix` in `add_apiserver`, for the first apiserver.
    """

    def __init__(
        self,
        *,
        version: str | None = None,
        users: Mapping[str, Sequence[str]] | None = None,
        audit_policy: Sequence[Mapping[str, object]] = (),
        apiserver_flags: Sequence[str] = (),
        apiserver_prefix: Sequence[str] = (),
        etcd_flags: Sequence[str] = (),
    ) -> None:
        self._version = version
        self._users = users or {}
        self._audit_policy = audit_policy
        self._apiserver_flags = apiserver_flags
        self._apiserver_prefix = apiserver_prefix
        self._etcd_flags = etcd_flags
        self._entered: _Running | None = None

    def __enter__(self) -> Self:
        if self._entered is not None:
            raise ControlPlaneError("this control plane is already running")
        binaries = find_binaries(self._version)
        workspace = Workspace()
        try:
            credentials = Credentials(workspace.folder, self._users)
            etcd = Etcd(workspace, binaries.etcd, self._etcd_flags)
            etcd.start()
            self._entered = _Running(binaries, workspace, credentials, etcd, apiservers=[])
            self.add_apiserver(prefix=self._apiserver_prefix, flags=self._prepare_audit())
        except BaseException:
            self._entered = None
            workspace.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        workspace = self._running.workspace
        self._entered = None
        workspace.close()

    @property
    def apiserver(self) -> ApiServer:
        """The first apiserver: the one that `url` and the kubeconfigs name."""
        return self._running.apiservers[0]

    @property
    def etcd(self) -> Etcd:
        """`url`, `pid`, `log`, `stop()`, `start()`. A restart keeps the port and the data."""
        return self._running.etcd

    @property
    def url(self) -> str:
        return self.apiserver.url

    @property
    def kubeconfig(self) -> Path:
        """Logs in as `admin`, who may do anything."""
        return self.apiserver.kubeconfig

    @property
    def kubectl(self) -> Path:
        return self._running.binaries.kubectl

    @property
    def ca_file(self) -> Path:
        """The certificates to trust, for every apiserver of this control plane."""
        return self._running.credentials.certificate_file

    @property
    def audit_log(self) -> Path:
        """The first apiserver's audit events, one JSON document per line."""
        if not self._audit_policy:
            raise ControlPlaneError("there is no audit log: pass audit_policy to ControlPlane")
        return self._running.workspace.folder / "audit.log"

    @property
    def apiserver_pid(self) -> int:
        return self.apiserver.pid

    @property
    def etcd_pid(self) -> int:
        return self._running.etcd.pid

    @property
    def etcd_url(self) -> str:
        return self._running.etcd.url

    def stop_apiserver(self) -> None:
        """Kill the first apiserver, as a crash would."""
        self.apiserver.stop()

    def start_apiserver(self) -> None:
        """Start it again with the same port, certificate and data, and wait until it is ready."""
        self.apiserver.start()

    def add_apiserver(self, *, prefix: Sequence[str] = (), flags: Sequence[str] = ()) -> ApiServer:
        """Start one more apiserver on the same etcd, and return it when it is ready.

        `prefix` is a command that ends by exec-ing its arguments, as `env` and `unshare` do.
        """
        running = self._running
        server = ApiServer(
            f"kube-apiserver-{len(running.apiservers) + 1}",
            running.workspace,
            running.credentials,
            program=[*prefix, str(running.binaries.apiserver)],
            flags=[f"--etcd-servers={running.etcd.url}", *flags, *self._apiserver_flags],
        )
        running.apiservers.append(server)
        server.start()
        return server

    def kubeconfig_for_user(self, name: str) -> Path:
        """A kubeconfig for one of `users`, who may do only what RBAC grants."""
        token = self._running.credentials.tokens.get(name)
        if token is None:
            raise ControlPlaneError(f"no user {name!r}: add it to ControlPlane(users=...)")
        return self._new_kubeconfig(token)

    def kubeconfig_for_service_account(self, namespace: str, name: str) -> Path:
        """A kubeconfig for a ServiceAccount, valid for a day. A missing account is created."""
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        self._create(accounts, {"metadata": {"name": name}}, may_exist=True)
        request = {"spec": {"expirationSeconds": _TOKEN_SECONDS}}
        granted = self._create(f"{accounts}/{name}/token", request)
        return self._new_kubeconfig(granted["status"]["token"])

    @property
    def _running(self) -> _Running:
        if self._entered is None:
            raise ControlPlaneError("the control plane is not running: use `with ControlPlane()`")
        return self._entered

    def _prepare_audit(self) -> list[str]:
        """Write the policy, and return the flags that apply it."""
        if not self._audit_policy:
            return []
        policy_file = self._running.workspace.folder / "audit-policy.json"
        policy = {
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": list(self._audit_policy),
        }
        policy_file.write_text(json.dumps(policy))
        return [
            f"--audit-policy-file={policy_file}",
            f"--audit-log-path={self.audit_log}",
            # In megabytes. Rotation would hide earlier events from the reader.
            "--audit-log-maxsize=100000",
        ]

    def _new_kubeconfig(self, token: str) -> Path:
        path = self._running.workspace.folder / f"{uuid.uuid4().hex}.kubeconfig"
        return self._running.credentials.write_kubeconfig(path, self.url, token)

    def _create(self, path: str, body: Mapping[str, object], *, may_exist: bool = False) -> Any:
        try:
            status, reply = self.apiserver.request("POST", path, body)
        except (OSError, http.client.HTTPException) as error:
            raise ControlPlaneError(f"the apiserver does not answer: {error}") from error
        document = json.loads(reply)
        if status == http.client.CREATED or (may_exist and status == http.client.CONFLICT):
            return document
        raise ControlPlaneError(f"POST {path} answered {status}: {document.get('message')}")
