"""What a Connection does with its sockets. A proxy counts them, and loses a reply."""

import asyncio
import contextlib
import json
import socket

import pytest

from lease_identity import Identity
from lease_identity.kube import cluster as cluster_module
from lease_identity.kube.errors import ApiError
from lease_identity.runtime.version import VERSION
from tests.faults.injections import pass_on
from tests.faults.proxy import Proxy
from tests.kube.asking import user_info
from tests.kube.servers import ConnectProxy, serving
from tests.support.certificates import Authority
from tests.support.ports import free_port
from tests.support.waiting import wait_until


@pytest.fixture
def proxy(control_plane):
    with serving(ConnectProxy, target=control_plane.apiserver.port) as proxy:
        yield proxy


@pytest.fixture
def client(proxy, write, connect):
    return connect(write(cluster={"proxy-url": f"http://127.0.0.1:{proxy.port}"}), pool_size=2)


def status_of(client, method, path) -> int:
    async def ask():
        async with client.connection.request(method, path) as reply:
            await reply.read()
            return reply.status

    return client.run(ask())


def test_the_query_is_sent_as_given_with_our_user_agent(client, api):
    path = f"{api.leases_path}?labelSelector=k8s.io%2Fcomponent%3Da%2Cb"
    assert status_of(client, "GET", path) == 200
    [event] = wait_until(lambda: api.audit(user="alice"))
    assert (event.uri, event.user_agent) == (path, f"lease-identity/{VERSION}")


def test_a_redirect_is_not_followed(client):
    assert status_of(client, "GET", "/debug/pprof") == 302


def test_requests_share_the_pool(client, proxy):
    async def many():
        return await asyncio.gather(*(user_info(client.connection) for _ in range(20)))

    assert {info["username"] for info in client.run(many())} == {"alice"}
    assert len(proxy.seen) == 2


def test_reset_drops_idle_sockets_and_keeps_a_watch(client, proxy, api):
    path = f"{api.leases_path}?watch=1&resourceVersion=0"
    stack = contextlib.AsyncExitStack()
    watch = client.run(stack.enter_async_context(client.connection.request("GET", path)))
    client.user()
    client.run(client.connection.reset())
    client.user()
    assert len(proxy.seen) == 3
    api.create_lease("large", holder="x" * 1_000_000)
    event = json.loads(client.run(watch.content.readline()))
    assert event["object"]["metadata"]["name"] == "large"
    client.run(stack.aclose())


def test_a_write_whose_reply_is_lost_is_not_repeated(client, proxy, api):
    api.create_lease("once")
    client.user()
    proxy.losing = True
    with pytest.raises(ApiError, match="connection"):
        status_of(client, "DELETE", f"{api.leases_path}/once")
    assert api.get_lease("once") is None
    assert len(proxy.seen) == 1


def test_a_401_is_sent_once_if_nothing_has_changed(write, connect, control_plane, tmp_path):
    with Proxy(control_plane, Authority("gateway"), tmp_path) as gateway:
        cluster = {"server": gateway.url, "certificate-authority-data": None}
        path = write(
            {"token": "revoked"}, cluster | {"certificate-authority": str(gateway.ca_file)}
        )
        with gateway.injecting(pass_on) as sent:
            assert connect(path).user() == 401
    assert len(sent) == 1


def test_cancelled_requests_give_their_sockets_back(client):
    async def cancel_at_each_step():
        for steps in range(40):
            request = asyncio.create_task(user_info(client.connection))
            for _ in range(steps):
                await asyncio.sleep(0)
            request.cancel()
            await asyncio.wait([request])

    client.run(cancel_at_each_step())
    assert client.user() == "alice"


def test_failures_in_plain_words(write, connect, control_plane):
    def failure(cluster):
        with pytest.raises(ApiError) as caught:
            connect(write(cluster=cluster)).user()
        assert caught.value.status is None
        return str(caught.value)

    assert failure({"server": f"https://127.0.0.1:{free_port()}"}) == "connection refused"
    assert failure({"tls-server-name": "other"}).endswith("check tls-server-name")
    assert failure({"certificate-authority-data": None}).endswith("check certificate-authority")
    with serving(ConnectProxy) as plain:
        assert failure({"server": f"https://127.0.0.1:{plain.port}"}).startswith("TLS failed")


def test_a_closed_connection_opens_no_socket(client, proxy):
    client.run(client.connection.close())
    with pytest.raises(ApiError, match="closed"):
        client.user()
    assert not proxy.seen


def test_a_holder_looks_the_server_up_at_the_pace_of_its_heartbeat(write, api, monkeypatch):
    resolve, moved_from = socket.getaddrinfo, ["127.0.0.2"]

    def resolve_moving(host, *rest, **options):
        if host == "api.test":
            host = moved_from.pop() if moved_from else "127.0.0.1"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_moving)
    monkeypatch.setattr(cluster_module, "DNS_LIFETIME", 3600)
    server = api.plane.url.replace("127.0.0.1", "api.test")
    path = write(cluster={"server": server, "tls-server-name": "kubernetes"})
    with Identity(kubeconfig=path, namespace=api.namespace, renew_interval=1) as me:
        assert api.lease_names() == {me.name}
    assert not moved_from
