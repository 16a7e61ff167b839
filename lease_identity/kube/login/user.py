"""What a kubeconfig says about one login: its credentials, and whom it impersonates."""

import base64
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from lease_identity.kube.login.credentials import (
    Sources,
    basic_authorization,
    bearer_authorization,
    read_source,
)
from lease_identity.kube.login.exec_plugin import ExecPlugin
from lease_identity.kube.login.kubeconfig import Section
from lease_identity.kube.login.oidc import OidcProvider


def read_sources(cluster: Section, user_name: str, user: Section) -> Sources:
    sources = Sources(
        authority=cluster.file_or_data("certificate-authority"),
        insecure=cluster.flag("insecure-skip-tls-verify"),
        server_name=cluster.text("tls-server-name"),
        certificate=user.file_or_data("client-certificate"),
        key=user.file_or_data("client-key"),
        token_file=user.path("tokenFile"),
        authorization=_fixed_authorization(user),
    )
    if sources.insecure and sources.authority:
        raise cluster.error(
            "it has both insecure-skip-tls-verify and a certificate authority; remove one"
        )
    if sources.certificate and not sources.key:
        raise user.error("it has a client certificate but no key; add client-key")
    plugin, provider = user.section("exec"), user.section("auth-provider")
    if plugin.values and provider.values:
        raise user.error("it has both exec and auth-provider; remove one")
    # As in kubectl, credentials in the kubeconfig override those from a plugin or provider.
    if sources.authorization or sources.token_file:
        return sources
    if plugin.values and not sources.certificate:
        return replace(sources, issuer=ExecPlugin(plugin, partial(_cluster_info, cluster)))
    if provider.values:
        if (kind := provider.text("name")) != "oidc":
            raise user.error(f'the auth-provider "{kind}" is not supported; use its exec plugin')
        return replace(sources, issuer=OidcProvider(user_name, provider.section("config")))
    return sources


def impersonation_headers(user: Section) -> list[tuple[str, str]]:
    extra = user.section("as-user-extra")
    pairs = [("User", user.text("as")), ("Uid", user.text("as-uid"))]
    pairs += [("Group", group) for group in user.texts("as-groups")]
    for key in extra.values:
        pairs += [(f"Extra-{quote(str(key), safe='')}", value) for value in extra.texts(key)]
    headers = [(f"Impersonate-{name}", value) for name, value in pairs if value]
    if headers and not user.text("as"):
        raise user.error("as-uid, as-groups and as-user-extra need a user; add `as`")
    if not all(value.isprintable() for _, value in headers):
        raise user.error(
            "a name to impersonate contains a line break or control character; remove it"
        )
    return headers


def _fixed_authorization(user: Section) -> str:
    token, username = user.text("token"), user.text("username")
    if username and (token or user.text("tokenFile")):
        raise user.error("it has both a token and a username; remove one")
    if token:
        return bearer_authorization(token)
    return basic_authorization(username, user.text("password")) if username else ""


def _cluster_info(cluster: Section) -> dict[str, Any]:
    """The information that is passed to a plugin with provideClusterInfo."""
    authority = read_source(cluster.file_or_data("certificate-authority"), "the authority")
    info: dict[str, Any] = {
        **{key: cluster.text(key) for key in ("server", "tls-server-name", "proxy-url")},
        **{key: cluster.flag(key) for key in ("insecure-skip-tls-verify", "disable-compression")},
        "certificate-authority-data": base64.b64encode(authority or b"").decode(),
    }
    config = None
    for extension in cluster.sections("extensions"):
        if extension.text("name") == "client.authentication.k8s.io/exec":
            config = extension.as_json("extension")
    return {key: value for key, value in info.items() if value} | {"config": config}
