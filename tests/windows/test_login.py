"""Kubeconfigs, credential plugins and certificates, by the rules of kubectl on Windows."""

import json

import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.kube.gateway import gateway
from tests.kube.plugin import API_VERSION
from tests.kube.servers import OidcIssuer, server_context, serving
from tests.support.certificates import Authority, embedded
from tests.support.waiting import wait_until
from tests.windows.machine import windows_path

KUBERC = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: "


@pytest.fixture(autouse=True)
def member(api):
    api.create_lease("member")


@pytest.fixture
def status(run):
    """Gives the error, or "" if it listed the member."""

    def status(kubeconfig="", cwd=None, **env):
        result = run("status", "-oname", env={"KUBECONFIG": kubeconfig} | env, cwd=cwd)
        assert (result.returncode, result.stdout) == (0, "member\n") or result.stderr
        return result.stderr

    return status


@pytest.fixture
def plugin(write, token, tmp_path):
    """Writes `My tools/login.cmd`, and gives a kubeconfig. Like `az`, it has a Bash twin."""
    folder = tmp_path / "My tools"
    folder.mkdir()
    answer = {"apiVersion": API_VERSION, "kind": "ExecCredential", "status": {"token": token}}
    (folder / "answer").write_text(json.dumps(answer))
    (folder / "login").write_text("#!/bin/sh\nexit 1\n")

    def plugin(command="login", first="", **config):
        script = f'@echo off\n{first}\ntype "%~dp0answer"\n'
        (folder / "login.cmd").write_text(script, newline="\r\n")
        return write(user={"exec": {"apiVersion": API_VERSION, "command": command} | config})

    return plugin


@pytest.fixture
def on_path(windows, tmp_path):
    return {"WINEPATH": f"{windows.search_path};{windows_path(tmp_path / 'My tools')}"}


def test_a_list_of_files_with_drives_quotes_and_utf16(status, write):
    path = write("Zoë; work/config", encoding="utf-16")
    assert status(rf'C:\missing;"{windows_path(path)}"') == ""


def test_relative_paths_with_either_slash(status, write, control_plane, token, tmp_path):
    cluster = {"server": control_plane.url, "certificate-authority": r"..\Zoë\ca.crt"}
    write(".kube/config", cluster=cluster, user={"tokenFile": "../Zoë/token"})
    (tmp_path / "Zoë").mkdir()
    (tmp_path / "Zoë/ca.crt").write_text(control_plane.ca_file.read_text(), newline="\r\n")
    (tmp_path / "Zoë/token").write_text(f"{token}\r\n")
    assert status(tmp_path / ".kube/config") == ""


@pytest.mark.parametrize("variable", ["USERPROFILE", "HOME"])
def test_the_home_folder(variable, windows, write, namespace, tmp_path):
    write(".kube/config")
    # Set inside, because Wine replaces USERPROFILE and drops HOME.
    script = tmp_path / "status.cmd"
    script.write_text(f"@set {variable}=%~dp0\r\n@lease-identity status -oname -n {namespace}\r\n")
    assert windows.run("cmd", "/c", script).stdout == "member\n"


@pytest.mark.parametrize("command", ["login", "My tools/login", r".\My tools\login.cmd"])
def test_a_batch_file_as_the_plugin(command, status, plugin, on_path):
    assert status(plugin(command), **on_path) == ""


def test_a_plugin_in_the_current_folder_is_not_run(status, plugin, tmp_path):
    assert "cannot be run" in status(plugin("login.cmd"), cwd=tmp_path / "My tools")


def test_a_slow_plugin_without_a_console(status, plugin, on_path):
    path = plugin(first='python -c "import time; time.sleep(6)"')
    assert status(path, **on_path) == ""


def test_a_failing_plugin_gets_its_settings_and_is_quoted(status, plugin, on_path):
    first = 'if "%1 %WHO%"=="get me" echo please log in 1>&2\nexit 7'
    path = plugin(first=first, args=["get"], env=[{"name": "Who", "value": "me"}])
    assert status(path, **on_path).endswith("ended with status 7: please log in\n")


def test_nul_is_not_a_terminal(status, plugin, on_path):
    assert "is not a terminal" in status(plugin(interactiveMode="Always"), **on_path)


def test_the_child_of_a_hung_plugin_ends_with_the_program(windows, plugin, on_path, tmp_path):
    (tmp_path / "hang.py").write_text("import time\nopen('started', 'w').close()\ntime.sleep(600)")
    path = plugin(first=f"python {windows_path(tmp_path / 'hang.py')}")
    program = """
import asyncio, os, time
from lease_identity import ApiError, list_members
try:
    asyncio.run(list_members(timeout=0.5))
except ApiError:
    while not os.path.exists("started"):
        time.sleep(0.05)
"""
    env = on_path | {"KUBECONFIG": path}
    windows.run("python.exe", "-c", program, env=env, cwd=tmp_path).check_returncode()

    def hanging():
        script = windows_path(tmp_path / "hang.py")
        return [p for p in psutil.process_iter(["cmdline"]) if script in (p.info["cmdline"] or [])]

    wait_until(hanging, satisfies=lambda processes: not processes)


def test_kuberc(status, plugin, on_path, tmp_path):
    path, kuberc = plugin(), tmp_path / "kuberc"

    def with_allowlist(command):
        text = f"{KUBERC}Allowlist\ncredentialPluginAllowlist:\n- command: {command}\n"
        kuberc.write_text(text, "utf-16", newline="\r\n")
        return status(path, KUBERC=kuberc, **on_path)

    program = windows_path(tmp_path / "My tools" / "login.cmd")
    assert f"add {program} to credentialPluginAllowlist" in with_allowlist("other")
    assert with_allowlist(program) == ""


def test_oidc_tokens_are_saved(status, write, token, tmp_path):
    authority, grants = Authority("issuer"), {"old": {"id_token": token, "refresh_token": "new"}}
    with serving(OidcIssuer, server_context(authority, tmp_path), grants=grants) as issuer:
        config = {
            "idp-issuer-url": f"https://localhost:{issuer.port}",
            "idp-certificate-authority-data": embedded(authority.pem),
            "client-id": "kubernetes",
            "id-token": "e30.eyJleHAiOjF9.c2ln",  # It expired in 1970.
            "refresh-token": "old",
        }
        path = write(user={"auth-provider": {"name": "oidc", "config": config}})
        assert status(path) == ""
    assert b'refresh-token: "new"\r\n' in path.read_bytes()


@pytest.mark.parametrize("releases", ["locked", "oldest"])
def test_the_systems_store_is_trusted_only_without_a_ca(
    windows, status, write, control_plane, token, tmp_path
):
    # The store outlives this test, so each CA has its own name. Wine 8 refuses an ECDSA signature
    # that has a leading zero byte, which is about one in 150.
    company = Authority(tmp_path.name, key=rsa.generate_private_key(65537, 2048))
    certificate, key = map(embedded, company.issue("me"))
    user = {"token": token, "client-certificate-data": certificate, "client-key-data": key}
    with gateway(control_plane, company.issue("api.test"), tmp_path, clients=company) as url:

        def status_with(cluster):
            cluster = {"server": url, "tls-server-name": "api.test"} | cluster
            return status(write(cluster=cluster, user=user))

        other = {"certificate-authority-data": embedded(Authority("other").pem)}
        by_windows = status_with({})
        assert "check certificate-authority" in by_windows
        windows.trust(company.save(tmp_path / "company.pem"))
        assert status_with({}) == ""
        assert "check tls-server-name" in status_with({"tls-server-name": "other.test"})
        by_openssl = status_with(other)
        assert "check certificate-authority" in by_openssl
        assert by_windows != by_openssl
