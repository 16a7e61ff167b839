"""A kubeconfig means the same here as in kubectl, and a broken one gives a one-line error."""

import asyncio
import json
import os
import re
import traceback

import pytest
import yaml

from lease_identity.kube.cluster import load_cluster
from lease_identity.runtime.settings import SettingError
from tests.kube.asking import kubectl_user_info, user_info
from tests.support.certificates import embedded

SECRET = "hunter2-secret"
NO_CA = {"certificate-authority-data": None}
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false"}


def refusal(kubeconfig=None, context=None, setting="kubeconfig") -> str:
    with pytest.raises(SettingError) as caught:
        load_cluster(kubeconfig, context)
    assert caught.value.setting == setting
    assert caught.value.problem.isprintable()
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value.problem


def test_the_flag_beats_the_variable_which_beats_home(write, tokens, agreed_user, monkeypatch):
    home = write(file="home/.kube/config")
    monkeypatch.setenv("KUBECONFIG", "")
    assert agreed_user() == "alice"
    monkeypatch.setenv("KUBECONFIG", str(write({"token": tokens["bob"]})))
    assert agreed_user() == "bob"
    assert agreed_user(home) == "alice"


def test_the_first_of_several_files_wins(write, tokens, agreed_user, monkeypatch, tmp_path):
    bob = {"token": tokens["bob"]}
    (tmp_path / "empty").write_text("# nothing\n")
    files = [
        tmp_path / "missing",
        "",
        tmp_path / "empty",
        write(file="first"),
        write(bob, file="same-names"),
        write(bob, file="last", name="other"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert agreed_user() == "alice"
    assert agreed_user(context="other") == "bob"


def test_a_relative_path_starts_at_its_own_file(
    write, control_plane, authority, agreed_user, monkeypatch, tmp_path
):
    write(cluster=NO_CA | {"certificate-authority": "ca.crt"}, file="a/config", users=None)
    write({"client-certificate": "../b/crt", "client-key": "key"}, file="b/config", clusters=[])
    (tmp_path / "a/ca.crt").write_text(f"# Zürich\n{control_plane.ca_file.read_text()}")
    for name, pem in zip(("crt", "key"), authority.issue("carol"), strict=True):
        (tmp_path / "b" / name).write_text(pem, newline="\r\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", f"a/config{os.pathsep}b/config")
    assert agreed_user() == "carol"


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    "trailing tabs": lambda text: text.replace("\n", "\t\n").encode(),
    "two documents": lambda text: f"---\n{text}---\n".encode(),
    "no kind": lambda text: text.replace("kind: Config\n", "").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(form, write, agreed_user):
    path = write()
    path.write_bytes(SAVED_AS[form](path.read_text()))
    assert agreed_user(path) == "alice"


@pytest.mark.parametrize("name", ["007", "1.10", "no", "2024-01-02", "12:30"])
def test_a_name_is_text_even_if_yaml_reads_it_as_another_type(name, write, connect):
    path = write()
    path.write_text(path.read_text().replace(": main", f": {name}"))
    assert connect(path, name).user() == "alice"


def test_embedded_certificate(write, authority, agreed_user):
    certificate, key = map(embedded, authority.issue("carol"))
    user = {"client-certificate-data": certificate, "client-key-data": key}
    assert agreed_user(write(user)) == "carol"


def test_insecure_skip_tls_verify(write, agreed_user):
    assert agreed_user(write(cluster=NO_CA | {"insecure-skip-tls-verify": True})) == "alice"


def test_tls_server_name(write, agreed_user):
    assert agreed_user(write(cluster={"tls-server-name": "kubernetes.default.svc"})) == "alice"


def test_a_token_file_beats_a_token_which_beats_a_plugin(write, tokens, agreed_user, tmp_path):
    path = write({"token": tokens["alice"], "tokenFile": "token", "exec": PLUGIN})
    (tmp_path / "token").write_text(tokens["bob"] + "\n")
    assert agreed_user(path) == "bob"
    assert agreed_user(write({"token": tokens["alice"], "exec": PLUGIN})) == "alice"


def test_impersonation(write, tokens, agreed_user, connect):
    extra = {"example.com/team": ["red", "blue"]}
    other = {"as": "dave", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": extra}
    path = write({"token": tokens["alice"]} | other)
    assert agreed_user(path) == "dave"
    assert connect(path).user_info()["extra"] == extra


def test_a_path_prefix_is_kept_and_a_password_is_not_shown(write, control_plane, connect):
    server = control_plane.url.replace("//", f"//me:{SECRET}@") + "/apis/"
    client = connect(write(cluster={"server": server}))
    assert client.cluster.server == f"{control_plane.url}/apis"
    info = client.run(user_info(client.connection, "/authentication.k8s.io/v1/selfsubjectreviews"))
    assert info["username"] == "alice"


def test_basic_authentication_but_never_without_tls(write):
    # No apiserver checks passwords any more; only proxies in front of one do.
    def header(cluster):
        path = write({"username": "Aladdin", "password": "open sesame"}, cluster)
        return asyncio.run(load_cluster(path, None).login.current()).authorization

    assert header({}) == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="
    assert header({"server": "http://127.0.0.1:8001"}) == ""


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        (None, {"server": f"https://me:{SECRET}@127.0.0.1:port"}, "server must look like"),
        (None, {"proxy-url": f"ftp://me:{SECRET}@127.0.0.1"}, "proxy-url must look like"),
        (None, {"certificate-authority-data": f"{SECRET}!"}, "is not base64"),
        (
            None,
            {"certificate-authority-data": embedded(SECRET)},
            "does not contain a PEM certificate",
        ),
        (None, NO_CA | {"certificate-authority": "gone.crt"}, "gone.crt (No such file"),
        (None, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify and a certificate"),
        (None, {"insecure-skip-tls-verify": "maybe"}, "must be true or false"),
        ({"token": [SECRET]}, None, 'user "main": token must be text'),
        ({"token": f"{SECRET}\nX: y"}, None, "line break"),
        ({"token": SECRET, "username": "me"}, None, "both a token and a username"),
        ({"tokenFile": "gone"}, None, "cannot read the token file"),
        ({"tokenFile": f"eyJ{SECRET}"}, None, "content instead of a path"),
        ({"client-certificate-data": embedded(SECRET)}, None, "no key"),
        ({"auth-provider": {"name": "gcp"}}, None, "use its exec plugin"),
        ({"exec": PLUGIN | {"apiVersion": "v1alpha1"}}, None, "exec needs apiVersion"),
        ({"token": SECRET, "as-groups": ["a"]}, None, "need a user"),
    ],
)
def test_what_kubectl_refuses_gets_one_line(user, cluster, cause, write, control_plane):
    path = write(user, cluster)
    assert cause in refusal(path)
    assert str(path) in refusal(path)
    assert kubectl_user_info(control_plane.kubectl, path) is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"users:\n- user:\n    token: {SECRET}: x\n".encode(), "not valid YAML at line 3"),
        (f"token: *{SECRET}\n".encode(), "not valid YAML at line 1"),
        (f"token: {SECRET}\x00".encode(), "not valid YAML"),
        (SECRET.encode() + b"\xff", "save it as UTF-8"),
        (SECRET.encode(), "not a kubeconfig"),
        (b"kind: Pod", "not a kubeconfig"),
        (b"users: {a: b}", "users must be a list"),
        (b"users: [{name: a}, {name: a}]", 'two users are named "a"'),
        (b"", "no context is defined"),
    ],
)
def test_a_broken_file_is_never_quoted(content, cause, tmp_path):
    (tmp_path / "config").write_bytes(content)
    assert cause in refusal(tmp_path / "config")


def test_an_unusable_key(write, authority):
    certificate, _ = authority.issue("carol")
    for key, cause in [
        (authority.issue("dave")[1], "does not match the certificate"),
        (authority.issue("carol", b"password")[1], "is encrypted"),
        (SECRET, "is unusable"),
    ]:
        user = {"client-certificate-data": embedded(certificate), "client-key-data": embedded(key)}
        assert cause in refusal(write(user))


def test_what_is_missing_is_named(write, tmp_path):
    assert re.search(r"no kubeconfig found at \S+/home/.kube/config", refusal())
    assert "no such file" in refusal(tmp_path / "missing")
    assert "Is a directory" in refusal(tmp_path)
    assert re.search(r'no context "x\\n".*choose from: main', refusal(write(), "x\n", "context"))
    assert "no current-context" in refusal(write(**{"current-context": ""}), setting="context")
    assert 'its cluster "main" is not defined' in refusal(write(clusters=[]))
    assert 'its user "main" is not defined' in refusal(write(users=[]))


def test_a_pod_without_a_service_account(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    assert "automountServiceAccountToken" in refusal()
