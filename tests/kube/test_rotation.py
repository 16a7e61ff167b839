"""Files that change while a Connection is open."""

import asyncio
import tempfile

import pytest

from lease_identity import Identity
from lease_identity.kube.errors import ApiError
from lease_identity.kube.login import credentials, tls
from tests.support.certificates import Authority
from tests.support.programs import require_linux
from tests.support.waiting import wait_for_value

PAIR = {"client-certificate": "crt", "client-key": "key"}


@pytest.fixture
def reread_always(monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_INTERVAL", 0)


@pytest.fixture
def reread_never(monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_INTERVAL", 3600)


@pytest.fixture
def save_pair(tmp_path):
    def save_pair(certificate, key):
        (tmp_path / "crt").write_text(certificate)
        (tmp_path / "key").write_text(key)

    return save_pair


def test_a_token_file_is_read_again_at_a_401_but_not_for_each_request(
    reread_never, write, connect, tokens, tmp_path
):
    file = tmp_path / "token"
    file.write_text("revoked")
    client = connect(write({"tokenFile": "token"}))
    assert client.user() == 401
    file.write_text(tokens["alice"])
    assert client.user() == "alice"
    file.write_text(tokens["bob"])
    assert client.user() == "alice"


def test_an_empty_or_missing_token_file_keeps_the_old_token(
    reread_always, write, connect, tokens, tmp_path
):
    file = tmp_path / "token"
    file.write_text(tokens["alice"])
    client = connect(write({"tokenFile": "token"}))
    file.write_text("")
    assert client.user() == "alice"
    file.unlink()
    assert client.user() == "alice"


def test_the_in_cluster_token_is_followed_with_no_401(
    control_plane, connect, tokens, monkeypatch, tmp_path
):
    account = tmp_path / "serviceaccount"
    account.mkdir()
    (account / "ca.crt").write_text(control_plane.ca_file.read_text())
    (account / "token").write_text(tokens["alice"])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.apiserver.port))
    client = connect()
    assert client.user() == "alice"
    (account / "token").write_text(tokens["bob"])
    wait_for_value(client.user, "bob")


def test_a_new_certificate_is_used_once_its_key_is_there(
    reread_always, write, connect, authority, save_pair
):
    old, new = authority.issue("carol"), authority.issue("dave")
    save_pair(*old)
    client = connect(write(PAIR))
    assert client.user() == "carol"
    for half_written in [("", old[1]), (new[0][:200], old[1]), (new[0], old[1]), (new[0], "-")]:
        save_pair(*half_written)
        client.run(client.connection.reset())
        assert client.user() == "carol"
    save_pair(*new)
    assert client.user() == "dave"


def test_a_refused_certificate_is_replaced_within_the_request(
    reread_never, write, connect, authority, save_pair
):
    save_pair(*Authority("clients").issue("carol"))
    client = connect(write(PAIR))
    assert client.user() == 401
    save_pair(*authority.issue("carol"))
    assert client.user() == "carol"


def test_a_new_authority_applies_to_the_next_request(
    reread_always, write, connect, control_plane, authority, tmp_path
):
    file = tmp_path / "ca.crt"
    file.write_text(control_plane.ca_file.read_text())
    cluster = {"certificate-authority": "ca.crt", "certificate-authority-data": None}
    client = connect(write(cluster=cluster))
    assert client.user() == "alice"
    file.write_text(authority.pem)
    with pytest.raises(ApiError, match=r"not trusted .* check certificate-authority"):
        client.user()
    file.write_text(authority.pem + control_plane.ca_file.read_text())
    assert client.user() == "alice"


def test_a_holder_reads_the_authority_at_the_pace_of_its_heartbeat(
    reread_never, write, api, authority, tmp_path
):
    file = authority.save(tmp_path / "ca.crt")
    path = write(cluster={"certificate-authority": "ca.crt", "certificate-authority-data": None})
    identity = Identity(kubeconfig=path, namespace=api.namespace, renew_interval=1)
    file.write_text(api.plane.ca_file.read_text())
    with identity as me:
        assert api.lease_names() == {me.name}


def test_unchanged_files_keep_their_ssl_context(
    reread_always, write, connect, authority, save_pair
):
    save_pair(*authority.issue("carol"))
    login = connect(write(PAIR)).cluster.login
    assert asyncio.run(login.current()).tls is asyncio.run(login.current()).tls


def test_a_key_needs_no_writable_folder(write, connect, authority, save_pair, monkeypatch):
    require_linux("a file in memory")
    save_pair(*authority.issue("carol"))
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    assert connect(write(PAIR)).user() == "carol"
    monkeypatch.delattr("os.memfd_create", raising=False)
    assert connect(write(PAIR)).user() == "carol"


def test_elsewhere_a_key_leaves_no_file_behind(
    write, connect, authority, save_pair, monkeypatch, tmp_path_factory
):
    save_pair(*authority.issue("carol"))
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(tls, "OPEN_FILES", folder / "missing")
    assert connect(write(PAIR)).user() == "carol"
    assert not list(folder.iterdir())
