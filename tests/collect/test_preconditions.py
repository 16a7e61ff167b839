"""Runs the real loops in this process, so that a test can act between a decision and its DELETE."""

import asyncio

import kopf
import pytest

from lease_identity.collect.collector import Collector
from lease_identity.kube.leases import LeaseClient
from lease_identity.operator import install
from lease_identity.runtime.manager import LoopDied, why_not_live
from tests.support.collection import LONG_AGO, name_of


def new_manager(api):
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace}
    return install(**where, renew_interval=0.5, registry=kopf.OperatorRegistry()).thread.manager


def renew(api, name):
    api.renew_lease(name)


def replace(api, name):
    api.delete_lease(name)
    api.create_lease(name)


@pytest.mark.parametrize(
    ("meanwhile", "result"),
    [(renew, "changed"), (replace, "changed"), (lambda api, name: api.delete_lease(name), "gone")],
)
def test_a_lease_that_changes_just_before_its_delete_survives(api, monkeypatch, meanwhile, result):
    name = name_of(api.create_lease(age=LONG_AGO))
    delete = LeaseClient.delete

    async def delete_late(client, lease):
        if lease.name == name:
            await asyncio.to_thread(meanwhile, api, name)
        return await delete(client, lease)

    monkeypatch.setattr(LeaseClient, "delete", delete_late)

    async def collect():
        manager = new_manager(api)
        (collector,) = (each for each in manager.runnables if isinstance(each, Collector))

        def results():
            (counts,) = (value for series, _, value in collector.samples() if series.by == "result")
            return {key for key, count in counts.items() if count}

        async with asyncio.timeout(30), manager:
            while not results():
                await asyncio.sleep(0.05)
        return results()

    assert asyncio.run(collect()) == {result}
    assert api.lease_names() == ({name} if result == "changed" else set())


def test_a_loop_that_dies_of_a_bug_ends_the_instance_and_releases_the_lease(api, monkeypatch):
    api.create_lease("expired", age=LONG_AGO)
    delete = LeaseClient.delete

    async def buggy_delete(client, lease):
        return 1 / 0 if lease.name == "expired" else await delete(client, lease)

    monkeypatch.setattr(LeaseClient, "delete", buggy_delete)

    async def run():
        async with new_manager(api) as manager:
            await manager.guard(asyncio.sleep(30))

    with pytest.raises(LoopDied, match="collector"):
        asyncio.run(run())
    assert api.lease_names() == {"expired"}


def test_a_loop_that_makes_no_progress_fails_liveness(api):
    heartbeat, *_ = runnables = new_manager(api).runnables
    heartbeat.alive_at -= 120
    assert why_not_live(runnables) == []
    heartbeat.alive_at -= 6
    (reason,) = why_not_live(runnables)
    assert reason.startswith("the heartbeat loop has made no progress for 2m")
