"""An administrator's view of one namespace, on raw JSON and without the product's client."""

import copy
import http.client
import json
import selectors
import ssl
import uuid
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import yaml

from lease_identity.local import ControlPlane
from tests.support.audit import AuditEvent, read_audit_log
from tests.support.leases import GROUP_LABEL, lease_document, seconds_ago
from tests.support.plane import HARNESS_USER
from tests.support.waiting import wait_for_value

RUN_VERBS = ("get", "list", "watch", "create", "update", "delete")
HOLD_VERBS = ("get", "create", "update", "delete")
READ_VERBS = ("list", "watch")

_ALL_VERBS = (*RUN_VERBS, "patch", "deletecollection")
_RBAC = "rbac.authorization.k8s.io"
_BULK_CONNECTIONS = 8


def new_namespace_name() -> str:
    return f"test-{uuid.uuid4().hex[:12]}"


def kubeconfig_token(kubeconfig: Path) -> str:
    return yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]["token"]


def _is_open(idle: http.client.HTTPSConnection) -> bool:
    """An idle connection becomes readable only when the server closes it, or is killed."""
    if idle.sock is None:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(idle.sock, selectors.EVENT_READ)
        return not selector.select(0)


@dataclass(frozen=True)
class Account:
    """A ServiceAccount. `user` is its name in the audit log."""

    name: str
    user: str
    kubeconfig: Path

    @property
    def token(self) -> str:
        return kubeconfig_token(self.kubeconfig)


class AdminApi:
    def __init__(self, plane: ControlPlane, namespace: str) -> None:
        """`plane` comes from `audited_plane`. The namespace is not created."""
        self.plane = plane
        self.namespace = namespace
        self._token = kubeconfig_token(plane.kubeconfig_for_user(HARNESS_USER))
        self._trust = ssl.create_default_context(cafile=plane.ca_file)
        # Tests poll, and a TLS handshake costs both sides more CPU than the request does.
        self._idle: list[http.client.HTTPSConnection] = []

    def in_namespace(self, namespace: str) -> "AdminApi":
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def with_token(self, token: str) -> "AdminApi":
        other = copy.copy(self)
        other._token = token
        return other

    # Any request

    def request(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        """The reply's status, and its body (parsed, if it is JSON). PATCH is a merge patch."""
        connection = self._reuse_or_connect()
        try:
            result = self._exchange(connection, method, path, body)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return result

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """The body of a request that must succeed."""
        status, reply = self.request(method, path, body)
        assert status < 300, f"{method} {path}: {reply}"
        return reply

    # The namespace

    def create_namespace(self) -> None:
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})

    def namespace_exists(self) -> bool:
        return self._get_or_none(f"/api/v1/namespaces/{self.namespace}") is not None

    def delete_namespace(self) -> None:
        """Delete it with its Leases and accounts. There is no namespace controller to do that."""
        path = f"/api/v1/namespaces/{self.namespace}"
        self.call("DELETE", path)
        self.call("DELETE", self.leases_path)
        self.call("DELETE", f"{path}/serviceaccounts")
        self.call("DELETE", self._rbac_path("rolebindings"))
        self.call("DELETE", self._rbac_path("roles"))
        self.call("PUT", f"{path}/finalize", self.call("GET", path) | {"spec": {"finalizers": []}})
        wait_for_value(self.namespace_exists, False)

    # Leases

    @property
    def leases_path(self) -> str:
        return f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"

    def create_lease(self, name: str | None = None, **fields) -> dict:
        """Create a Lease with the fields of `lease_document`, and return it as stored."""
        return self.call("POST", self.leases_path, lease_document(name, **fields))

    def create_leases(self, count: int, **fields) -> list[str]:
        """Create many Leases with the same fields, and return their names."""
        documents = [lease_document(**fields) for _ in range(count)]
        shares = [documents[first::_BULK_CONNECTIONS] for first in range(_BULK_CONNECTIONS)]
        with ThreadPoolExecutor(_BULK_CONNECTIONS) as pool:
            list(pool.map(self._create_on_one_connection, shares))
        return [document["metadata"]["name"] for document in documents]

    def get_lease(self, name: str) -> dict | None:
        return self._get_or_none(f"{self.leases_path}/{name}")

    def list_leases(self, group: str | None = None) -> list[dict]:
        query = urlencode({"labelSelector": f"{GROUP_LABEL}={group}"} if group else {})
        return self.call("GET", f"{self.leases_path}?{query}")["items"]

    def lease_names(self, group: str | None = None) -> set[str]:
        return {lease["metadata"]["name"] for lease in self.list_leases(group)}

    def patch_lease(self, name: str, patch: dict) -> dict:
        return self.call("PATCH", f"{self.leases_path}/{name}", patch)

    def renew_lease(self, name: str, *, age: float = 0) -> dict:
        return self.patch_lease(name, {"spec": {"renewTime": seconds_ago(age)}})

    def delete_lease(self, name: str) -> None:
        self.call("DELETE", f"{self.leases_path}/{name}")

    # Permissions

    def create_account(self, verbs: Iterable[str], name: str | None = None) -> Account:
        """A ServiceAccount with only these verbs on this namespace's Leases."""
        name = name or f"account-{uuid.uuid4().hex[:8]}"
        account = Account(
            name=name,
            user=f"system:serviceaccount:{self.namespace}:{name}",
            kubeconfig=self.plane.kubeconfig_for_service_account(self.namespace, name),
        )
        self.call("POST", self._rbac_path("roles"), {"metadata": {"name": name}})
        self._bind(name, account)
        self.set_verbs(account, verbs)
        return account

    def set_verbs(self, account: Account, verbs: Iterable[str]) -> None:
        """Replace the account's Lease verbs, and return once the apiserver enforces them."""
        verbs = set(verbs)
        self._set_rule(account.name, group := "coordination.k8s.io", ["leases"], verbs)
        wait_for_value(lambda: self._allowed(account, group, "leases", _ALL_VERBS), verbs)

    def grant_pods(self, account: Account, *verbs: str) -> None:
        self.grant(account, "", ["pods"], *verbs)

    def grant(self, account: Account, group: str, resources: Sequence[str], *verbs: str) -> None:
        """Replace the account's verbs on these, and return once the apiserver allows them."""
        path, name = self._rbac_path("roles"), f"{account.name}-{resources[0]}"
        if self.request("POST", path, {"metadata": {"name": name}})[0] == 201:
            self._bind(name, account)
        self._set_rule(name, group, resources, verbs)
        for each in resources:
            wait_for_value(lambda each=each: self._allowed(account, group, each, verbs), {*verbs})

    def _set_rule(
        self, role: str, group: str, resources: Sequence[str], verbs: Collection[str]
    ) -> None:
        rules = [{"apiGroups": [group], "resources": resources, "verbs": [*verbs]}] if verbs else []
        self.call("PATCH", f"{self._rbac_path('roles')}/{role}", {"rules": rules})

    def _bind(self, role: str, account: Account) -> None:
        namespace = account.user.split(":")[2]
        subject = {"kind": "ServiceAccount", "name": account.name, "namespace": namespace}
        binding = {
            "metadata": {"name": role},
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": role},
            "subjects": [subject],
        }
        self.call("POST", self._rbac_path("rolebindings"), binding)

    # Events

    def events(self) -> list[dict]:
        path = f"/apis/events.k8s.io/v1/namespaces/{self.namespace}/events"
        return sorted(self.call("GET", path)["items"], key=lambda event: event["eventTime"])

    # The audit log

    def audit(
        self,
        *,
        verb: str | Iterable[str] | None = None,
        user: str | None = None,
        resource: str | None = None,
        name: str | None = None,
    ) -> list[AuditEvent]:
        """Requests about this namespace, its Leases, events and pods, oldest first.

        This helper's own requests are left out unless `user` names it. The admin kubeconfig's user
        is `admin`. An update that is only a dry run is left out too. A request may be logged a
        moment after its reply.
        """
        verbs = {verb} if isinstance(verb, str) else set(verb or ())
        return [
            event
            for event in read_audit_log(self.plane.audit_log, mentioning=self.namespace)
            if event.namespace == self.namespace
            and (event.user == user if user else event.user != HARNESS_USER)
            and (not verbs or event.verb in verbs)
            and resource in (None, event.resource)
            and name in (None, event.name)
            and not (event.verb == "update" and "dryRun" in event.uri)
        ]

    def _allowed(self, account: Account, group: str, path: str, verbs: Iterable[str]) -> set[str]:
        """Which of these verbs the apiserver allows now. `path` may name a subresource."""
        resource, _, subresource = path.partition("/")
        what = {"group": group, "resource": resource, "subresource": subresource}

        def may(verb: str) -> bool:
            attributes = what | {"namespace": self.namespace, "verb": verb}
            review = {"spec": {"user": account.user, "resourceAttributes": attributes}}
            reply = self.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            return reply["status"]["allowed"]

        return set(filter(may, verbs))

    def _rbac_path(self, resource: str) -> str:
        return f"/apis/{_RBAC}/v1/namespaces/{self.namespace}/{resource}"

    def _get_or_none(self, path: str) -> dict | None:
        status, reply = self.request("GET", path)
        assert status in (200, 404), f"GET {path}: {reply}"
        return reply if status == 200 else None

    def _create_on_one_connection(self, documents: list[dict]) -> None:
        with closing(self._connect()) as connection:
            for document in documents:
                status, reply = self._exchange(connection, "POST", self.leases_path, document)
                assert status == 201, reply

    def _reuse_or_connect(self) -> http.client.HTTPSConnection:
        with suppress(IndexError):  # Another thread may take the last one.
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return self._connect()

    def _connect(self) -> http.client.HTTPSConnection:
        address = urlsplit(self.plane.url).netloc
        return http.client.HTTPSConnection(address, timeout=60, context=self._trust)

    def _exchange(self, connection, method: str, path: str, body: Any) -> tuple[int, Any]:
        subtype = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Content-Type": f"application/{subtype}",
        }
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        is_json = reply.headers.get_content_type() == "application/json"
        return reply.status, json.loads(text) if is_json else text
