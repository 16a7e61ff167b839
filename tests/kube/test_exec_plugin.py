"""Credential plugins: quick, slow, hung and broken."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from lease_identity import Identity
from lease_identity.kube.errors import ApiError
from lease_identity.kube.login import exec_plugin, grants
from tests.kube.asking import Client, kubectl_user_info
from tests.kube.plugin import API_VERSION
from tests.support.waiting import wait_for_value, wait_until

HANG = "sleep 600 & echo $! > child; wait"


@pytest.fixture
def long_pauses(monkeypatch):
    monkeypatch.setattr(grants, "SHORTEST_PAUSE", 3600)
    monkeypatch.setattr(grants, "LONGEST_PAUSE", 3600)


def test_it_is_told_what_kubectl_tells_it(plugin, connect, control_plane):
    extension = {"audience": "007", "port": 7, "on": True}
    path = plugin.kubeconfig(
        'printf \'["%s", "%s", %s]\' "$1" "$ZONE" "$KUBERNETES_EXEC_INFO" > told',
        {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": extension}]},
        args=["two words"],
        env=[{"name": "ZONE", "value": "a"}],
        provideClusterInfo=True,
    )
    client = connect(path)
    assert plugin.runs == 0
    assert client.user() == "alice"
    by_us = json.loads((plugin.folder / "told").read_text())
    assert kubectl_user_info(control_plane.kubectl, path)
    assert by_us == json.loads((plugin.folder / "told").read_text())


def test_a_certificate(plugin, authority, agreed_user):
    certificate, key = authority.issue("carol")
    plugin.answer(clientCertificateData=certificate, clientKeyData=key)
    assert agreed_user(plugin.kubeconfig()) == "carol"


def test_a_short_lived_answer_is_replaced_with_no_401(plugin, connect, authority, tokens):
    certificate, key = authority.issue("carol")
    plugin.answer(lifetime=1, clientCertificateData=certificate, clientKeyData=key)
    client = connect(plugin.kubeconfig())
    assert client.user() == "carol"
    plugin.answer(lifetime=100, token=tokens["bob"])
    wait_for_value(client.user, "bob")
    runs = plugin.runs
    assert [client.user() for _ in range(5)] == ["bob"] * 5
    assert plugin.runs == runs


def test_a_valid_token_stays_in_use_while_its_renewal_hangs(plugin, connect, tokens):
    client = connect(plugin.kubeconfig("while [ -e hold ]; do sleep 0.02; done"))
    plugin.answer(lifetime=-5, token=tokens["alice"])  # As if our clock were ahead.
    assert client.user() == "alice"
    (plugin.folder / "hold").touch()
    plugin.answer(token=tokens["bob"])
    wait_until(lambda: client.user() == "alice" and plugin.runs == 2)
    assert client.user() == "alice"
    (plugin.folder / "hold").unlink()
    wait_for_value(client.user, "bob")


def test_a_401_runs_it_again_within_the_request(plugin, connect):
    client = connect(plugin.kubeconfig("[ -e next ] && [ $(wc -l < runs) = 2 ] && mv next answer"))
    (plugin.folder / "answer").rename(plugin.folder / "next")
    plugin.answer(token="revoked")
    assert client.user() == "alice"


def test_many_401s_do_not_cause_many_runs(plugin, connect, long_pauses):
    plugin.answer(token="revoked")
    client = connect(plugin.kubeconfig())
    assert {client.user() for _ in range(30)} == {401}
    assert plugin.runs == 2


@pytest.mark.parametrize("fault", ["exec cat revoked", "exit 1"])
def test_a_holder_runs_it_again_at_the_pace_of_its_heartbeat(
    fault, plugin, tokens, api, long_pauses
):
    plugin.answer(token="revoked")
    (plugin.folder / "answer").rename(plugin.folder / "revoked")
    plugin.answer(token=tokens["alice"])
    path = plugin.kubeconfig(f"[ $(wc -l < runs) -gt 2 ] || {fault}")
    with Identity(kubeconfig=path, namespace=api.namespace, renew_interval=1) as me:
        assert api.lease_names() == {me.name}
    assert plugin.runs == 3


def test_one_slow_run_outlasts_deadlines_and_serves_every_loop(plugin, connect):
    first = connect(plugin.kubeconfig("until [ -e go ]; do sleep 0.02; done"))

    def ask(timeout):
        with closing(Client(first.cluster)) as client:
            return client.user(timeout)

    with ThreadPoolExecutor() as pool:
        patient = [pool.submit(ask, 20) for _ in range(3)]
        for _ in range(3):
            with pytest.raises(TimeoutError):
                ask(0.05)
        assert first.cluster.login.waiting_for == "the credential plugin plugin"
        (plugin.folder / "go").touch()
    assert [future.result() for future in patient] == ["alice"] * 3
    assert plugin.runs == 1


def test_a_hung_plugin_is_stopped_and_tried_again(plugin, connect, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIME_LIMIT", 0.5)
    monkeypatch.setattr(grants, "SHORTEST_PAUSE", 0)
    client = connect(plugin.kubeconfig(HANG))
    with pytest.raises(ApiError, match=r"did not answer within 0\.5s and was stopped"):
        client.user()
    wait_until(plugin.child_is_gone)
    monkeypatch.setattr(exec_plugin, "TIME_LIMIT", 20)
    plugin.kubeconfig()
    assert client.user() == "alice"


def test_a_hung_plugin_ends_with_the_process(plugin):
    program = """
import asyncio, pathlib, sys
from lease_identity.kube.cluster import load_cluster
from lease_identity.kube.connection import Connection
assert not {"kubernetes", "aiohttp_socks"} & set(sys.modules), "importing must stay light"
async def main():
    request = Connection(load_cluster("config", None)).request("GET", "/api")
    task = asyncio.create_task(request.__aenter__())
    while not pathlib.Path("child").exists() or not pathlib.Path("child").read_text():
        await asyncio.sleep(0.02)
asyncio.run(main())
"""
    plugin.kubeconfig(HANG)
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=plugin.folder, capture_output=True, timeout=30
    )
    assert (result.returncode, result.stderr) == (0, b"")
    wait_until(plugin.child_is_gone)


def test_an_agent_that_it_leaves_running_is_neither_awaited_nor_killed(plugin, connect):
    assert connect(plugin.kubeconfig("sleep 60 & echo $! > child")).user() == "alice"
    assert not plugin.child_is_gone()
    psutil.Process(int((plugin.folder / "child").read_text())).kill()


@pytest.mark.parametrize(
    ("first", "config", "message"),
    [
        (
            'echo "expired: $1 $KEY eyJhbGciOiJSUzI1NiJ9.e30.c2ln; log in" >&2; exit 3',
            {"args": ["--secret=hunter2"], "env": [{"name": "KEY", "value": "hunter3"}]},
            "ended with status 3: expired: --secret=*** *** ***; log in",
        ),
        ("echo hunter2", {}, "did not print an ExecCredential in JSON"),
        ("", {"apiVersion": f"{API_VERSION}beta1"}, "fix exec's apiVersion"),
        ("", {"command": "./gone", "installHint": "See\nthe wiki"}, "directory); See the wiki"),
        ("", {"interactiveMode": "Always"}, "standard input is not a terminal"),
    ],
)
def test_a_failure_is_one_line_with_no_secret(first, config, message, plugin, connect):
    with pytest.raises(ApiError) as caught:
        connect(plugin.kubeconfig(first, **config)).user()
    assert message in str(caught.value)
    assert "hunter" not in str(caught.value)
    assert caught.value.status is None


def test_a_key_that_does_not_fit_is_a_failure(plugin, connect, authority):
    certificate, key = authority.issue("carol")[0], authority.issue("carol")[1]
    plugin.answer(clientCertificateData=certificate, clientKeyData=key)
    with pytest.raises(
        ApiError, match="invalid credentials: the client key does not match the certificate"
    ):
        connect(plugin.kubeconfig()).user()
