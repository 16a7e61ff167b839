"""Kubeconfigs for the shared control plane, which accepts tokens and client certificates."""

import os

import pytest
import yaml

from lease_identity.kube import cluster as cluster_module
from lease_identity.kube.cluster import load_cluster
from tests.kube.asking import Client, kubectl_user_info
from tests.kube.plugin import Plugin
from tests.support.api import kubeconfig_token
from tests.support.certificates import embedded

USERS = ("alice", "bob")


@pytest.fixture(scope="session")
def tokens(control_plane):
    return {user: kubeconfig_token(control_plane.kubeconfig_for_user(user)) for user in USERS}


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    """No test may find the developer's own cluster, kuberc, proxy or service account."""
    for name in list(os.environ):
        if name.startswith("KUBE") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(cluster_module, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
def write(control_plane, tokens, tmp_path):
    """Writes a kubeconfig, by default alice's. `cluster` adds keys, or drops those set to None."""

    def write(user=None, cluster=None, *, file="config", name="main", **top):
        cluster = {
            "server": control_plane.url,
            "certificate-authority-data": embedded(control_plane.ca_file.read_text()),
        } | (cluster or {})
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": {k: v for k, v in cluster.items() if v}}],
            "users": [{"name": name, "user": {"token": tokens["alice"]} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        } | top
        path = tmp_path / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(config, sort_keys=False, width=10_000))
        return path

    return write


@pytest.fixture
def plugin(tmp_path, write, tokens):
    plugin = Plugin(tmp_path, write)
    plugin.answer(token=tokens["alice"])
    return plugin


@pytest.fixture
def connect():
    clients = []

    def connect(kubeconfig=None, context=None, **options):
        clients.append(Client(load_cluster(kubeconfig, context), **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def agreed_user(control_plane, connect):
    """The name of the user, after checking that kubectl logs in as the same user."""

    def agreed_user(kubeconfig=None, context=None):
        ours = connect(kubeconfig, context).user_info()
        assert ours == kubectl_user_info(control_plane.kubectl, kubeconfig, context)
        return ours["username"]

    return agreed_user
