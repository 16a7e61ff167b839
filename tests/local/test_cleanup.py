"""A control plane leaves no process and no folder, no matter how its owner exits."""

import os
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest

from lease_identity.local import ControlPlane, ControlPlaneError
from lease_identity.local.binaries import find_binaries
from tests.support.leftovers import leftovers, programs
from tests.support.waiting import wait_for_value, wait_until

OWNER = """
import os, signal, sys
from lease_identity.local import ControlPlane

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
with ControlPlane() as plane:
    os.kill(plane.etcd_pid, signal.SIGSTOP)
    if os.fork() == 0:  # as multiprocessing does: it holds copies of the owner's pipes
        sys.stdin.read()
        os._exit(0)
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def temp_root(tmp_path, monkeypatch):
    """Where control planes put their folders. Each of their processes names it in its arguments."""
    find_binaries()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def owner(temp_root):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        yield process
        process.kill()


def test_after_an_exception_with_both_servers_frozen(temp_root):
    with pytest.raises(LookupError), ControlPlane() as plane:
        assert {"etcd", "kube-apiserver", plane.kubeconfig.parent} <= set(leftovers(temp_root))
        pids = [plane.etcd_pid, plane.apiserver_pid]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        raise LookupError

    assert leftovers(temp_root) == []
    assert not any(psutil.pid_exists(pid) for pid in pids)


def test_after_a_failed_start(temp_root):
    with (
        pytest.raises(ControlPlaneError, match="cannot run no-such-program"),
        ControlPlane(apiserver_prefix=["no-such-program"]),
    ):
        pass

    assert leftovers(temp_root) == []


@pytest.mark.parametrize("starting", ["etcd", "kube-apiserver"])
def test_after_ctrl_c_during_start_up(owner, temp_root, starting):
    wait_until(lambda: programs(temp_root), satisfies=lambda names: starting in names)

    os.killpg(owner.pid, signal.SIGINT)

    assert owner.wait(30) == -signal.SIGINT
    assert leftovers(temp_root) == []


def test_after_the_owners_whole_group_is_killed_during_start_up(owner, temp_root):
    wait_until(lambda: programs(temp_root), satisfies=lambda names: "kube-apiserver" in names)

    os.killpg(owner.pid, signal.SIGKILL)

    wait_for_value(lambda: leftovers(temp_root), [])


def test_after_the_owner_is_killed_with_etcd_frozen_and_a_fork_alive(owner, temp_root):
    assert owner.stdout.readline() == b"ready\n"

    owner.kill()

    wait_for_value(lambda: leftovers(temp_root), [])
