"""Choose the cluster and the user as kubectl would, and do all checks that need no network."""

import functools
import math
import os
import time
from dataclasses import replace
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from yarl import URL

from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.credentials import Login, Sources, basic_authorization
from lease_identity.kube.login.kubeconfig import Kubeconfig, Section, load_kubeconfig
from lease_identity.kube.login.proxy import PROXY_FORM, parse_proxy, proxy_from_environment
from lease_identity.kube.login.user import impersonation_headers, read_sources
from lease_identity.kube.rules import Instant, ServerTime
from lease_identity.kube.settings import KubectlSettings
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.settings import SettingError, StrPath, to_path
from lease_identity.runtime.text import hiding_causes, printable
from lease_identity.runtime.version import VERSION

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
DNS_LIFETIME = 10.0  # aiohttp's default.

_FLAGS = Section(Path("the flags"))  # In place of a context.
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_AUTHORITY = ("certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")


class Overrides(KubectlSettings):
    def choose(self, kind: str, sections: dict[str, Section], default: str) -> str:
        """The name of the "cluster" or the "user"."""
        name: str | None = getattr(self, kind)
        if name is not None and name not in sections:
            choices = printable(", ".join(sorted(sections)), 200) or "none"
            problem = f'the kubeconfig has no {kind} "{printable(name)}"; choose from: {choices}'
            raise SettingError(kind, problem)
        return name or default

    def of_cluster(self, cluster: Section) -> Section:
        values = dict(cluster.values)
        if self.server is not None:
            server = self.server.strip()
            values["server"] = server if "://" in server else f"https://{server}"
            values.pop("tls-server-name", None)  # As in kubectl: it belongs to the other server.
        if self.certificate_authority:
            path = Path(self.certificate_authority).expanduser().absolute()
            values = _without(values, _AUTHORITY) | {"certificate-authority": str(path)}
        elif self.insecure_skip_tls_verify:
            values = _without(values, _AUTHORITY) | {"insecure-skip-tls-verify": "true"}
        return replace(cluster, values=values)

    def of_user(self, user: Section) -> Section:
        values = dict(user.values)
        if self.token is not None:
            # The server would prefer a client certificate, and never look at the token.
            values = {key: values[key] for key in _IMPERSONATION if key in values}
            values["token"] = self.token
        if self.as_user is not None:
            values = _without(values, _IMPERSONATION) | {"as": self.as_user.strip()}
        if self.as_groups:
            if not values.get("as"):
                raise SettingError("as_groups", "this needs a user; add --as")
            values["as-groups"] = [group.strip() for group in self.as_groups]
        return replace(user, values=values)


NO_OVERRIDES = Overrides()


def _without(values: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


class Clock:
    def __init__(self) -> None:
        self.answered_at = -math.inf  # When any request last succeeded.
        self._server = ServerTime()

    def note_reply(self, date_header: str | None, sent_at: float) -> None:
        self.answered_at, date = monotonic(), _read_date(date_header)
        if date is not None:
            self._server.note(date, sent_at, self.answered_at)

    def instant(self) -> Instant:
        return self._server.instant(monotonic(), time.time())

    def server_time(self) -> float:
        """By our own clock, until the server has answered with a date."""
        return self.instant().server or time.time()

    def offset(self) -> float | None:
        """This machine's wall clock minus the server's. A correct clock gives 0 to 1 s."""
        server = self.instant().server
        return None if server is None else time.time() - server


@functools.lru_cache(maxsize=4)
def _read_date(header: str | None) -> float | None:
    try:
        return parsedate_to_datetime(header).timestamp() if header else None
    except (ValueError, OverflowError):
        return None


class Cluster:
    """Shared by every Connection of a process, across threads and event loops."""

    def __init__(
        self, server: URL, proxy: URL | None, login: Login, headers: list[tuple[str, str]]
    ) -> None:
        self.server = str(server.with_user(None).with_query(None).with_fragment(None)).rstrip("/")
        self.login = login
        self.pod_token: Path | None = None  # Set if we log in as our pod, to its own cluster.
        self.clock = Clock()
        agent = f"lease-identity/{VERSION}"
        self.headers = [("User-Agent", agent), ("Accept", "application/json"), *headers]
        self.proxy = proxy or _ambient_proxy(server)
        self.dns_lifetime = DNS_LIFETIME

    def limit_pauses(self, seconds: float) -> None:
        """Notice new credentials or a new address within this time. Call it before connecting."""
        self.login.limit_pauses(seconds)
        self.dns_lifetime = min(self.dns_lifetime, seconds)


@hiding_causes()
def load_cluster(
    kubeconfig: StrPath | None, context: str | None, overrides: Overrides = NO_OVERRIDES
) -> Cluster:
    """Reads files, but uses no network and runs no plugin. Raises SettingError."""
    to_path("kubeconfig", kubeconfig or os.environ.get("KUBECONFIG"))
    config = load_kubeconfig(kubeconfig)
    name = context or config.current_context
    if name in config.contexts:
        return _from_context(config, config.contexts[name], overrides)
    if not name and (overrides.server or overrides.cluster):
        return _from_context(config, _FLAGS, overrides)
    if not name and (cluster := _from_service_account(config, overrides)):
        return cluster
    files = ", ".join(map(str, config.found or config.searched)) or "KUBECONFIG"
    choices = printable(", ".join(sorted(config.contexts)), 200)
    if not config.found:
        problem = (
            f"no kubeconfig found at {files}, and this process is not in a pod with a service "
            "account; provide a kubeconfig"
        )
    elif not config.contexts:
        problem = f"no context is defined in {files}; use a kubeconfig that has one"
    elif name:
        problem = f'there is no context "{printable(name)}" in {files}; choose from: {choices}'
    else:
        problem = f"no current-context is set in {files}; choose from: {choices}"
    raise SettingError("context" if config.contexts else "kubeconfig", printable(problem, 600))


def _from_service_account(config: Kubeconfig, overrides: Overrides) -> Cluster | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    if not host or not port:
        return None
    try:
        if not token.exists():
            raise ApiError(
                "its token is not mounted; set automountServiceAccountToken, or use a kubeconfig"
            )
        server = URL.build(scheme="https", host=host.strip("[]"), port=int(port))
        login = Login(Sources(authority if authority.exists() else None, token_file=token))
    except ValueError:
        problem = "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must be a host and a port"
        raise SettingError("kubeconfig", problem) from None
    except (ApiError, OSError) as failure:
        problem = f"no kubeconfig found, so the pod's service account is needed: {failure}"
        raise SettingError("kubeconfig", problem) from None
    if overrides is NO_OVERRIDES:
        own_cluster = Cluster(server, None, login, [])
        own_cluster.pod_token = token
        return own_cluster
    trust = {"certificate-authority": str(authority)} if authority.exists() else {}
    cluster = replace(_FLAGS, values={"server": str(server), **trust})
    user = replace(_FLAGS, values={"tokenFile": str(token)})
    config = replace(
        config, clusters=config.clusters | {"": cluster}, users=config.users | {"": user}
    )
    return _from_context(config, _FLAGS, overrides)


def _from_context(config: Kubeconfig, context: Section, overrides: Overrides) -> Cluster:
    cluster_name = overrides.choose("cluster", config.clusters, context.text("cluster"))
    user_name = overrides.choose("user", config.users, context.text("user"))
    if cluster_name not in config.clusters and not overrides.server:
        raise context.error(f'its cluster "{cluster_name}" is not defined; add it under clusters')
    empty = replace(context, values={})
    cluster = overrides.of_cluster(config.clusters.get(cluster_name) or empty)
    try:
        server = _server(cluster)
    except SettingError:
        if overrides.server:
            raise SettingError("server", "it must look like https://host:port") from None
        raise
    if overrides.token and server.scheme != "https":
        raise SettingError("token", "it is not sent without TLS; use a server with https://")
    needs_user = server.scheme == "https" and not overrides.token
    if needs_user and user_name and user_name not in config.users:
        raise context.error(f'its user "{user_name}" is not defined; add it under users')
    user = overrides.of_user(config.users.get(user_name) or empty)
    proxy = parse_proxy(cluster.text("proxy-url"))
    if cluster.text("proxy-url") and not proxy:
        raise cluster.error(f"proxy-url {PROXY_FORM}")
    headers = impersonation_headers(user)
    if cluster.flag("disable-compression"):
        headers.append(("Accept-Encoding", "identity"))
    try:
        # Like kubectl, never send a user's credentials without TLS.
        sources = read_sources(cluster, user_name, user) if server.scheme == "https" else Sources()
        if server.user and not (sources.authorization or sources.token_file):
            in_url = basic_authorization(server.user, server.password or "")
            sources = replace(sources, authorization=in_url)
        login = Login(sources)
    except ApiError as failure:
        raise context.error(str(failure)) from None
    return Cluster(server, proxy, login, headers)


def _server(cluster: Section) -> URL:
    text = cluster.text("server").strip()
    try:
        server = URL(text if "://" in text else f"http://{text}")
        if server.host and server.scheme in ("http", "https") and " " not in server.host:
            return server
    except ValueError:
        pass
    raise cluster.error("server must look like https://host:port")


def _ambient_proxy(server: URL) -> URL | None:
    try:
        return proxy_from_environment(server)
    except ValueError as failure:
        raise SettingError("kubeconfig", str(failure)) from None
