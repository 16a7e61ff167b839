"""The real loops in this process, so that a test can act between a judgement and its DELETE."""

import asyncio

import pytest

from lease_identity.app.supervisor import LoopDied, supervised
from lease_identity.app.wiring import wire_operator
from lease_identity.core.scope import make_scope
from lease_identity.core.settings import CollectorSettings, HolderSettings
from lease_identity.kube.cluster import load_cluster
from lease_identity.kube.leases import LeaseClient
from lease_identity.serve.health import why_not_live
from tests.support.collection import LONG_AGO, name_of


def wire(api):
    where = {"namespace": api.namespace, "renew_interval": 0.5}
    return wire_operator(
        load_cluster(api.plane.kubeconfig, None),
        HolderSettings(hostname="host", **where),
        None,
        make_scope(**where),
        CollectorSettings(),
    )


def renew(api, name):
    api.renew_lease(name)


def replace(api, name):
    api.delete_lease(name)
    api.create_lease(name)


@pytest.mark.parametrize(
    ("meanwhile", "result"),
    [(renew, "changed"), (replace, "changed"), (lambda api, name: api.delete_lease(name), "gone")],
)
def test_a_lease_that_changes_after_its_judgement_survives(api, monkeypatch, meanwhile, result):
    name = name_of(api.create_lease(age=LONG_AGO))
    delete = LeaseClient.delete

    async def delete_late(client, lease):
        if lease.name == name:
            await asyncio.to_thread(meanwhile, api, name)
        return await delete(client, lease)

    monkeypatch.setattr(LeaseClient, "delete", delete_late)

    async def collect():
        parts = wire(api)
        (collector,) = parts.collectors.values()
        async with asyncio.timeout(30), supervised(parts.loops):
            while not any(collector.results.values()):
                await asyncio.sleep(0.05)
        return {key for key, count in collector.results.items() if count}

    assert asyncio.run(collect()) == {result}
    assert api.lease_names() == ({name} if result == "changed" else set())


def test_a_loop_that_dies_of_a_bug_ends_the_instance_and_releases_the_lease(api, monkeypatch):
    api.create_lease("expired", age=LONG_AGO)
    delete = LeaseClient.delete

    async def buggy_delete(client, lease):
        return 1 / 0 if lease.name == "expired" else await delete(client, lease)

    monkeypatch.setattr(LeaseClient, "delete", buggy_delete)

    async def run():
        async with supervised(wire(api).loops) as supervisor:
            await supervisor.guard(asyncio.sleep(30))

    with pytest.raises(LoopDied, match="collector"):
        asyncio.run(run())
    assert api.lease_names() == {"expired"}


def test_a_loop_that_stops_turning_fails_liveness(api):
    parts = wire(api)
    parts.heartbeat.turned_at -= 120
    assert why_not_live(parts) == []
    parts.heartbeat.turned_at -= 6
    (reason,) = why_not_live(parts)
    assert reason.startswith("the heartbeat loop has not turned for 2m")
