"""The daemons and the library. A collector on Linux is the witness."""

import json
import socket
import sys

import pytest

from tests.support.members_api import MembersApi
from tests.support.owners import shards_of
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value, wait_until
from tests.windows.machine import ROOT


@pytest.fixture
def serve(spawn):
    def serve(*words):
        port = free_port()
        return spawn("-m", "lease_identity", *words, f"--listen=127.0.0.1:{port}", port=port)

    return serve


@pytest.mark.parametrize("releases", ["locked", "oldest"])
def test_hold_outlives_its_duration_and_releases_at_ctrl_c(serve, start, api):
    collector = start("run", renew_interval="1s", lease_duration="5s")
    members = MembersApi()
    flags = "--lease-duration=5s", "--stats", f"--members-listen={members.address}"
    holder = serve("hold", *flags).wait_ready()
    uid = api.get_lease(holder.lease_name)["metadata"]["uid"]
    wait_until(lambda: holder.metric("renewals_total", result="success") >= 8)
    wait_for_value(lambda: collector.metric("leases", state="live"), 2)
    assert api.get_lease(holder.lease_name)["metadata"]["uid"] == uid
    stats = wait_until(lambda: members.member(holder.lease_name))["stats"]
    assert (stats.keys(), stats["windows"]["processCount"]) == ({"scope", "windows"}, 1)
    assert stats["windows"]["workingSetBytes"] > 2**20
    assert stats["windows"]["cpuSeconds"] > 0

    assert holder.press_ctrl_c() == 0
    assert api.lease_names() == {collector.lease_name}


def test_ctrl_break_releases_too(spawn, api, tmp_path):
    """Wine 8 cannot send Ctrl-Break, so a thread raises its signal, as Windows would."""
    program = """
import os, signal, sys, threading, time
from lease_identity.cli.main import main
trigger = sys.argv.pop()
def press():
    while not os.path.exists(trigger):
        time.sleep(0.05)
    signal.raise_signal(signal.SIGBREAK)
threading.Thread(target=press, daemon=True).start()
main()
"""
    holder = spawn("-c", program, "hold", tmp_path / "press")
    wait_for_value(api.lease_names, {holder.lease_name})

    (tmp_path / "press").touch()

    assert (holder.wait_exit(), api.lease_names()) == (0, set())


def test_hold_follows_its_probe(serve, api):
    port = free_port()
    holder = serve("hold", f"--probe=tcp://127.0.0.1:{port}")
    holder.wait_for_log("connection refused")
    assert not api.lease_names()
    with socket.create_server(("127.0.0.1", port)):
        wait_for_value(api.lease_names, {holder.lease_name})


def test_hold_goes_on_after_an_outage(serve, control_plane):
    holder = serve("hold").wait_ready()
    control_plane.stop_apiserver()
    try:
        holder.wait_for_log("connection refused")
    finally:
        control_plane.start_apiserver()
    wait_for_value(lambda: holder.metric("holder_state", state="holding"), 1)
    assert "Traceback" not in holder.log


def test_run_collects_and_observe_counts(serve, api):
    api.create_lease("dead", age=7200)
    runner, observer = serve("run"), serve("observe")

    wait_for_value(api.lease_names, {runner.lease_name})
    observer.wait_ready()
    wait_for_value(lambda: observer.metric("leases", state="live"), 1)

    assert (runner.press_ctrl_c(), observer.press_ctrl_c(), api.lease_names()) == (0, 0, set())


@pytest.mark.parametrize("flag", ["--listen", "--grpc-listen"])
def test_a_port_that_is_taken(flag, run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("hold", f"{flag}=127.0.0.1:{taken.getsockname()[1]}")

    [line] = result.stderr.splitlines()
    assert (result.returncode, "already in use" in line) == (2, True)


def test_the_library(windows, settings, api):
    program = """
import asyncio, json, sys
from lease_identity import Identity, list_members
with Identity(namespace=sys.argv[1], labels={"os": "windows"}) as me:
    [member] = asyncio.run(list_members(namespace=sys.argv[1]))
    print(json.dumps([me.state, member.name == me.name, member.state, member.labels["os"]]))
"""
    result = windows.run("python.exe", "-Werror", "-c", program, api.namespace, env=settings)

    assert json.loads(result.stdout) == ["holding", True, "live", "windows"]
    assert (result.returncode, result.stderr, api.lease_names()) == (0, "", set())


def test_the_example_shares_work_with_a_member_on_linux(spawn, launcher, api):
    example = ROOT / "examples" / "share_work.py"
    worker = spawn(example, api.namespace)
    env = {"KUBECONFIG": api.plane.kubeconfig}
    other = launcher.spawn([sys.executable, example, api.namespace], env)
    wait_for_value(lambda: len(api.lease_names("workers")), 2)
    wait_for_value(lambda: sorted(shards_of(worker) + shards_of(other)), [*range(12)])

    assert (worker.press_ctrl_c(), len(api.lease_names("workers"))) == (0, 1)
    # Wine refuses a send while another is in progress, so Python's own signal wake-up may complain.
    assert "lease_identity" not in worker.log
    wait_for_value(lambda: shards_of(other), [*range(12)])


def test_the_local_control_plane_says_that_it_needs_unix(windows):
    program = """
from lease_identity.local import ControlPlane, ControlPlaneError
try:
    with ControlPlane():
        pass
except ControlPlaneError as error:
    print(error)
"""
    [line] = windows.run("python.exe", "-c", program).stdout.splitlines()
    assert "needs Linux or macOS" in line
