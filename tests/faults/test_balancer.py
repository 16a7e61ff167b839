"""Several apiservers behind one address, and only one of them is bad."""

import asyncio
import contextlib
import itertools
import socket

import pytest
from aiohttp import web

from lease_identity.kube.cluster import load_cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.lease.lease import read_lease
from tests.faults.balancer import Balancer
from tests.faults.fleet import LONG, let_it_last
from tests.faults.injections import end_in_error, maintenance_page, refuse
from tests.faults.member import Member
from tests.faults.proxy import Proxy
from tests.support.leases import lease_document
from tests.support.waiting import wait_until


async def other_json(exchange):
    return web.json_response({"status": "ok"})


async def no_route(exchange):
    return web.Response(status=404, text="default backend - 404")


async def conflict(exchange):
    """Just what a working server says, if someone else has changed the Lease."""
    status = {"kind": "Status", "code": 409, "details": {"name": "a-lease"}}
    return web.json_response(status, status=409)


async def empty_reply(exchange):
    return web.Response()


FAULTS = {
    **{str(code): refuse(code) for code in (401, 403, 429, 500, 503)},
    "html": maintenance_page,
    "other-json": other_json,
    "gateway-404": no_route,
    "empty": empty_reply,
}


@pytest.fixture
def good(proxy):
    return proxy


@pytest.fixture
def bad(control_plane, authority, tmp_path):
    """It works until a test injects a fault."""
    with Proxy(control_plane, authority, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def balancer():
    with Balancer() as balancer:
        yield balancer


@pytest.fixture
def kubeconfig(api, balancer, good, tmp_path):
    member = Member("member", api, tmp_path)
    member.cluster = {"server": balancer.url, "certificate-authority": str(good.ca_file)}
    return member.write_kubeconfig()


def with_client(kubeconfig, namespace, work):
    async def main():
        leases = LeaseClient(load_cluster(kubeconfig, None), namespace, deadline=30)
        try:
            return await work(leases)
        finally:
            await leases.api.close()

    return asyncio.run(main())


async def list_all(leases):
    return [lease async for page in leases.pages("") for lease in page.items]


async def first_events(leases, version):
    with contextlib.suppress(ApiError):
        async with leases.watch("", version) as batches:
            async for batch in batches:
                return batch.events
    return []


def test_one_of_three_apiservers_answers_500(fleet, balancer, good, bad):
    fleet.use_proxy()
    for member in fleet:
        member.cluster["server"] = balancer.url
    balancer.take_turns(bad)
    fleet.start()

    balancer.take_turns(bad, good, good)
    with bad.injecting(refuse(500)):
        bad.end_watches()
        let_it_last(LONG)
        fleet.recovers()

    for member in fleet:
        assert member.instance.metric("renewals_total", result="failure")


@pytest.mark.parametrize("fault", FAULTS)
def test_each_request_leaves_a_bad_server(api, kubeconfig, balancer, good, bad, fault):
    calls = {
        "get": lambda leases, stored: leases.get(stored["metadata"]["name"]),
        "create": lambda leases, stored: leases.create(lease_document()),
        "update": lambda leases, stored: leases.update(stored),
        "delete": lambda leases, stored: leases.delete(read_lease(stored)),
        "list": lambda leases, stored: list_all(leases),
    }
    for verb, call in calls.items():

        async def twice(leases, call=call):
            stored = api.create_lease()
            with pytest.raises(ApiError) as raised:
                await call(leases, stored)
            assert raised.value.status != 404  # The callers would take the Lease to be gone.
            return await call(leases, stored)

        balancer.take_turns(bad, good)
        with bad.injecting(FAULTS[fault], verb):
            assert with_client(kubeconfig, api.namespace, twice), verb


@pytest.mark.parametrize("fault", [*FAULTS, "error-event"])
def test_a_watch_leaves_a_bad_server(api, kubeconfig, balancer, good, bad, fault):
    async def twice(leases):
        return [len(await first_events(leases, version)) for _ in range(2)]

    version = read_lease(api.create_lease()).resource_version
    api.create_lease()
    balancer.take_turns(bad, good)
    with bad.injecting(FAULTS.get(fault, end_in_error(500))):
        assert with_client(kubeconfig, api.namespace, twice) == [0, 1]


def test_a_lease_that_is_gone_or_changed_keeps_the_connection(api, kubeconfig, balancer, good):
    outdated, gone = api.create_lease("outdated"), api.create_lease("gone")
    api.renew_lease("outdated")
    api.delete_lease("gone")

    async def ask(leases):
        assert await leases.get("gone") is None
        for stored, status in [(outdated, 409), (gone, 404)]:
            with pytest.raises(ApiError) as raised:
                await leases.delete(read_lease(stored))
            assert raised.value.status == status
        assert await list_all(leases)

    balancer.take_turns(good)
    with_client(kubeconfig, api.namespace, ask)
    assert balancer.chosen == [good]


def test_renewals_leave_a_server_that_always_reports_a_conflict(
    start, kubeconfig, balancer, good, bad
):
    balancer.take_turns(bad, good)
    holder = start("hold", kubeconfig=kubeconfig).wait_ready()

    with bad.injecting(conflict, "update") as refused:
        wait_until(lambda: refused)
        before = holder.metric("renewals_total", result="success")
        wait_until(lambda: holder.metric("renewals_total", result="success") > before)


@pytest.mark.parametrize("dns_rotates", [False, True])
def test_a_host_name_with_several_addresses(api, good, bad, tmp_path, monkeypatch, dns_rotates):
    hosts = ["127.0.0.1", "127.0.0.2"]
    answers = itertools.cycle([hosts, hosts[::-1]] if dns_rotates else [hosts])
    look_up = socket.getaddrinfo

    def with_two_addresses(host, *rest, **keywords):
        found = next(answers) if host == "localhost" else [host]
        return [entry for each in found for entry in look_up(each, *rest, **keywords)]

    async def twice(leases):
        with pytest.raises(ApiError, match="500"):
            await leases.create(lease_document())
        return await leases.create(lease_document())

    monkeypatch.setattr(socket, "getaddrinfo", with_two_addresses)
    with Balancer(hosts[0]) as first, Balancer(hosts[1], first.port) as second:
        first.take_turns(bad)
        second.take_turns(good)
        member = Member("member", api, tmp_path)
        member.cluster = {
            "server": f"https://localhost:{first.port}",
            "tls-server-name": "127.0.0.1",
            "certificate-authority": str(good.ca_file),
        }
        with bad.injecting(refuse(500)):
            created = with_client(member.write_kubeconfig(), api.namespace, twice)

    assert api.lease_names() == {created["metadata"]["name"]}


def test_a_holder_that_is_unlucky_four_times_stays_live(
    api, start, kubeconfig, balancer, good, bad
):
    balancer.take_turns(bad)
    holder = start("hold", kubeconfig=kubeconfig, renew_interval="2s", lease_duration="8s")
    holder.wait_ready()
    observer = start("observe", renew_interval="2s", log_format="json").wait_ready()

    balancer.take_turns(bad, bad, bad, bad, good)
    with bad.injecting(refuse(500)) as refused:
        wait_until(lambda: good in balancer.chosen)
        renewed = holder.metric("renewals_total", result="success")
        wait_until(lambda: holder.metric("renewals_total", result="success") > renewed + 1)

    assert len(refused) == 5
    assert "stale" not in observer.events


@pytest.mark.parametrize(
    "fault", [refuse(500), refuse(429, 60), no_route, conflict], ids=[500, 429, 404, 409]
)
def test_the_release_leaves_a_bad_server(api, start, kubeconfig, balancer, good, bad, fault):
    balancer.take_turns(good)
    holder = start("hold", kubeconfig=kubeconfig, renew_interval="10s", lease_duration="1h")
    holder.wait_ready()

    balancer.take_turns(bad, good)
    with bad.injecting(fault, "delete"):
        assert holder.terminate() == 0

    assert api.lease_names() == set()
