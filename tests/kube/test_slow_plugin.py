"""A plugin that takes longer than a request may. It has its own time limit."""

import asyncio
import socket

import pytest

from lease_identity.kube.api import Api
from lease_identity.kube.cluster import load_cluster
from lease_identity.kube.errors import ApiError
from tests.support.waiting import wait_until

SECOND_RUN = "[ $(wc -l < runs) = 1 ] && exec cat revoked; "


@pytest.fixture
def refused_once(plugin, tokens):
    plugin.answer(token="revoked")
    (plugin.folder / "answer").rename(plugin.folder / "revoked")
    plugin.answer(token=tokens["alice"])
    return plugin


def read_patiently(path, deadlines, after_a_failure=lambda: None):
    """Each attempt takes the next of the `deadlines`, so one too many is an error."""
    cluster = load_cluster(path, None)

    async def read():
        api = Api(cluster, deadlines.pop(0))
        try:
            return await api.call("GET", "/api")
        except ApiError:
            after_a_failure()
            raise
        finally:
            await api.close()

    return asyncio.run(cluster.login.patiently(read))


def test_every_command_outwaits_it_without_a_terminal(plugin, start, api):
    api.create_lease("member")
    path = plugin.kubeconfig("sleep 6")  # `status` gives the API 5 s.
    once = start("status", kubeconfig=path, output="name")
    watch = start("status", kubeconfig=path, output="name", watch=True)
    daemons = [start(name, kubeconfig=path, group="other") for name in ("hold", "observe")]

    assert (once.wait_exit(), once.output) == (0, "member\n")
    wait_until(lambda: watch.output == "member\n")
    for daemon in daemons:
        daemon.wait_ready()
    assert plugin.runs == 4


def test_the_run_after_a_401_is_awaited_too(refused_once):
    path = refused_once.kubeconfig(SECOND_RUN + "until [ -e go ]; do sleep 0.02; done")
    reply = read_patiently(path, [3, 20], (refused_once.folder / "go").touch)
    assert (reply["kind"], refused_once.runs) == ("APIVersions", 2)


def test_a_failure_of_that_run_is_reported(refused_once):
    with pytest.raises(ApiError, match="ended with status 7"):
        read_patiently(refused_once.kubeconfig(SECOND_RUN + "exit 7"), [20])
    assert refused_once.runs == 2


def test_a_silent_api_is_asked_only_once(plugin):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"server": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        with pytest.raises(ApiError, match=r"^no answer within"):
            read_patiently(plugin.kubeconfig(cluster=cluster), [0.2])
