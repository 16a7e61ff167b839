import asyncio
import json
import socket
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

from lease_identity import Identity, SettingError
from tests.support.ports import free_port
from tests.support.waiting import wait_until


def block_for_three_renewals(api):
    wait_until(lambda: len(api.audit(verb="update")) >= 3)


def test_a_plain_block_holds_a_lease_while_the_program_blocks(api, where):
    with Identity(
        group="web", labels={"zone": "a"}, lease_duration=timedelta(minutes=1), **where
    ) as me:
        lease = api.get_lease(me.name)
        assert lease["metadata"]["labels"]["zone"] == "a"
        assert (lease["spec"]["holderIdentity"], lease["spec"]["leaseDurationSeconds"]) == (
            me.holder,
            60,
        )
        block_for_three_renewals(api)
    assert api.lease_names() == set()
    wait_until(lambda: "lease-identity" not in [thread.name for thread in threading.enumerate()])


def test_an_async_block_holds_a_lease_while_its_event_loop_is_blocked(api, where):
    async def hold():
        async with Identity(**where) as me:
            assert api.lease_names() == {me.name}
            block_for_three_renewals(api)

    asyncio.run(hold())
    assert api.lease_names() == set()


def test_an_exception_releases_the_lease(api, where):
    with pytest.raises(ZeroDivisionError), Identity(**where):
        raise ZeroDivisionError
    assert api.lease_names() == set()


@pytest.mark.parametrize("cancelled", ["while entering", "inside", "again while leaving"])
def test_cancellation_releases_the_lease(api, where, cancelled):
    async def hold(inside):
        async with Identity(**where):
            inside.set()
            await asyncio.Event().wait()

    async def cancel():
        inside = asyncio.Event()
        task = asyncio.create_task(hold(inside))
        await asyncio.sleep(0)
        if cancelled == "while entering":
            wait_until(api.lease_names)  # Blocks this loop, so that the task cannot get inside.
        else:
            await inside.wait()
        task.cancel()
        if cancelled == "again while leaving":
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert api.lease_names() == set()

    asyncio.run(cancel())


def test_a_timeout_does_not_replace_a_cancellation(tmp_path, caplog):
    """The timeout has passed, and the release is still waiting for a silent API."""

    async def cancel(identity):
        task = asyncio.create_task(identity.__aenter__())
        await asyncio.sleep(1)
        assert task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"http://127.0.0.1:{silent.getsockname()[1]}"
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        asyncio.run(cancel(Identity(kubeconfig=tmp_path / "config", timeout=0.2)))
    assert "cannot release" in caplog.text


def test_it_can_be_entered_again_but_not_twice_at_once(api, where):
    identity = Identity(**where)
    with identity:
        first = identity.name
        with pytest.raises(RuntimeError, match="already entered"):
            identity.__enter__()
    with identity:
        assert api.lease_names() == {identity.name} != {first}


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("group", "Web"),
        ("group", None),
        ("namespace", "kube-system"),
        ("renew_interval", "soon"),
        ("renew_interval", float("nan")),
        ("lease_duration", 1),
        ("labels", {"replicas": 3}),
        ("labels", ["a=b"]),
        ("hostname", ""),
        ("release", "no"),
        ("probe", "ftp://host"),
        ("timeout", -1),
        ("kubeconfig", "/no/such/file"),
    ],
)
def test_a_wrong_argument_raises_at_once(where, keyword, value):
    with pytest.raises(SettingError, match=f"^{keyword}: "):
        Identity(**where | {keyword: value})


def test_entry_gives_up_after_the_timeout_and_names_the_cause(api, where, tmp_path):
    closed = tmp_path / "kubeconfig"
    text = api.plane.kubeconfig.read_text()
    closed.write_text(text.replace(api.plane.url, f"https://127.0.0.1:{free_port()}"))
    identity = Identity(**where | {"kubeconfig": closed}, timeout="1s")
    with pytest.raises(TimeoutError, match="no Lease after 1s: connection refused"), identity:
        pass


def test_entry_waits_for_the_probe(api, where):
    identity = Identity(**where, probe=f"tcp://127.0.0.1:{free_port()}", timeout="1s")
    with pytest.raises(TimeoutError, match="the probe fails"), identity:
        pass
    assert api.audit() == []


def test_the_library_leaves_the_program_as_it_was(api):
    program = """
import asyncio, logging, signal, sys
import prometheus_client

def surroundings():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    metrics = [family.name for family in prometheus_client.REGISTRY.collect()]
    ours = logging.getLogger("lease_identity")
    return handlers, metrics, logging.root.handlers[:], logging.root.level, ours.handlers[:]

before = surroundings()
from lease_identity import *
where = dict(kubeconfig=sys.argv[1], namespace=sys.argv[2])
with Identity(**where):
    assert len(asyncio.run(list_members(**where))) == 1
    assert surroundings() == before
assert not {"kopf", "kubernetes", "grpc"} & set(sys.modules)
"""
    command = [sys.executable, "-c", program, api.plane.kubeconfig, api.namespace]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
