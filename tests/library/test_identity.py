import asyncio
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

from lease_identity import HolderState, Identity, SettingError
from lease_identity.hold.rules import OwnLease
from tests.support.ports import free_port
from tests.support.silent import kubeconfig_for, silent_server
from tests.support.waiting import wait_for_value, wait_until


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


@pytest.fixture
def silent_api(tmp_path):
    with silent_server() as (_, address):
        yield kubeconfig_for(tmp_path, f"http://{address}")


def test_a_timeout_does_not_replace_a_cancellation(silent_api, caplog):
    """The timeout passes while the cancelled entry waits for its release."""

    async def cancel(identity):
        task = asyncio.create_task(identity.__aenter__())
        await asyncio.sleep(1)
        assert task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel(Identity(kubeconfig=silent_api, timeout=2)))
    assert "cannot release" in caplog.text


def test_an_entry_that_times_out_does_not_wait_for_its_release(silent_api, caplog):
    identity = Identity(kubeconfig=silent_api, timeout=0.3)
    for enter in (identity.__enter__, lambda: asyncio.run(identity.__aenter__())):
        with pytest.raises(TimeoutError, match="no Lease after 300ms: the API has not answered"):
            enter()
        assert identity.state is HolderState.STOPPED
        assert "cannot release" not in caplog.text
    wait_until(lambda: caplog.text.count("cannot release") == 2)


@pytest.mark.parametrize(
    ("obstacle", "error"),
    [
        ("threading.stack_size(2**50)", "RuntimeError: can't start new thread"),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))", "Too many open files"),
        ("threading.Thread.run = lambda _: None", "TimeoutError: no Lease after 1s"),
    ],
    ids=["no thread", "no event loop", "the thread never runs"],
)
def test_entry_raises_whatever_stops_the_thread(silent_api, obstacle, error):
    program = f"""
import os, resource, sys, threading
from lease_identity import Identity
me = Identity(kubeconfig=sys.argv[1], timeout=1)
{obstacle}
try:
    me.__enter__()
except Exception as error:
    print(f"{{me.state}} {{type(error).__name__}}: {{error}}", flush=True)
os._exit(0)
"""
    command = [sys.executable, "-c", program, silent_api]
    output = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    assert output.startswith("stopped ")
    assert error in output


def test_the_state_before_inside_and_after_the_block(where):
    me = Identity(**where)
    name = me.name
    assert me.state is HolderState.STARTING
    with me:
        assert (me.name, me.state) == (name, HolderState.HOLDING)
    assert (me.name, me.state) == (name, "stopped")


@pytest.mark.parametrize("bug", [ZeroDivisionError, SystemExit])
def test_the_state_after_the_heartbeat_has_died(api, where, monkeypatch, bug):
    def fail(*_):
        raise bug

    me = Identity(**where).__enter__()
    monkeypatch.setattr(OwnLease, "renewal", fail)
    wait_for_value(lambda: me.state, "stopped")
    wait_for_value(api.lease_names, set())
    with pytest.raises(RuntimeError, match=r"loop died|ended by SystemExit"):
        me.__exit__()


@pytest.mark.parametrize("attribute", ["labels", "group", "name", "holder", "state", "anything"])
def test_it_is_read_only(silent_api, attribute):
    me = Identity(kubeconfig=silent_api)
    with pytest.raises(AttributeError, match=f"cannot set '{attribute}'.* a new Identity"):
        setattr(me, attribute, {"zone": "b"})
    with pytest.raises(AttributeError, match=f"cannot delete '{attribute}'.* a new Identity"):
        delattr(me, attribute)


def test_a_subclass_may_have_attributes_of_its_own(api, where):
    class Worker(Identity):
        def __init__(self):
            self.labels = {"zone": "a"}
            super().__init__(labels=self.labels, **where)
            self.jobs = 0
            self._start = self._stop = self._holding = self._thread = None

    with Worker() as me:
        me.jobs += 1
        del me.labels
        assert (me.jobs, api.lease_names()) == (1, {me.name})
        with pytest.raises(AttributeError, match="read-only"):
            me.state = "paused"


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
    identity = Identity(
        **where | {"renew_interval": 10}, probe=f"tcp://127.0.0.1:{free_port()}", timeout="1s"
    )
    with pytest.raises(TimeoutError, match="the probe fails"), identity:
        pass
    assert api.audit(verb="create") == []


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


def test_ctrl_c_during_the_start_of_its_thread_leaves_no_lease(api, where, monkeypatch):
    def start(thread):
        monkeypatch.undo()
        thread.start()
        wait_until(api.lease_names)
        raise KeyboardInterrupt

    identity = Identity(**where)
    monkeypatch.setattr(threading.Thread, "start", start)
    with pytest.raises(KeyboardInterrupt), identity:
        pytest.fail("it was entered")
    wait_for_value(api.lease_names, set())
