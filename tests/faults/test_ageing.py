"""Every kind of process first grows old, at a short interval. Then the faults come."""

import contextlib
import socket
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

from lease_identity import Group, Identity
from tests.faults.outages import frozen
from tests.support.collection import outlast_a_collection
from tests.support.launcher import INTERVAL
from tests.support.members_api import MembersApi
from tests.support.pods import Pod
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value, wait_until

OLD = 80  # Renewals. Every period in runtime/timing.py is shorter.
KEYS = [str(key) for key in range(50)]
SLACK = 4  # Connections and threads that happen to be open at one moment.


def resources(instance):
    process = psutil.Process(instance.pid)
    return process.num_threads() + process.num_fds()


def wait_for_renewals(instance, count):
    total = instance.metric("renewals_total", result="success") + count
    wait_until(lambda: instance.metric("renewals_total", result="success") >= total, 30 + count)


def answer_one_more_probe(server):
    """Right after a probe is the worst moment to die: that answer is then used the longest."""
    server.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            server.accept()[0].close()
    server.settimeout(30)
    server.accept()[0].close()


def test_old_processes_meet_a_crash_and_an_outage(api, start, launcher, tmp_path):
    members, pod = MembersApi(), Pod(api, "web-0", containers=("identity", "server"))
    where = {"namespace": api.namespace, "renew_interval": INTERVAL, "group": "web"}
    installing = tmp_path / "my_operator.py"
    installing.write_text(f"from lease_identity.operator import install; install(**{where!r})")
    kopf = [sys.executable, "-m", "kopf", "run", installing, "--standalone", "-n", api.namespace]
    server = socket.create_server(("127.0.0.1", 0), backlog=4096)
    probe = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    with (
        server,
        tempfile.TemporaryDirectory() as short_path,
        Identity(**where, kubeconfig=api.plane.kubeconfig) as me,
        Group(identity=me) as group,
    ):
        serving = {"members_listen": members.address, "socket": Path(short_path, "s")}
        run = start(group="operators", watch_group="web", pods=True, events=True, **serving)
        sidecar = start(
            "hold",
            group="web",
            lease_duration="1h",
            probe=probe,
            server_container="server",
            **pod.flags,
        )
        observer = start("observe", all_groups=True, grpc_listen=f"127.0.0.1:{free_port()}")
        gate = start("wait", "web", expected=2, all={"version": "never"}, timeout="10m")
        watcher = start("status", "web", watch=True)
        installed = launcher.spawn(kopf, {"KUBECONFIG": api.plane.kubeconfig})
        processes = [run, sidecar, observer, gate, watcher, installed]
        for each in (run, sidecar, observer):
            each.wait_ready(60)
        wait_until(lambda: observer.metric("leases", lease_group="web", state="live") == 3, 60)
        wait_for_renewals(sidecar, 10)
        young = [*map(resources, processes)]

        wait_for_renewals(sidecar, OLD)

        grown = [resources(each) - then for each, then in zip(processes, young, strict=True)]
        assert max(grown) <= SLACK, grown
        wait_until(lambda: all(map(group.owns, KEYS)))

        answer_one_more_probe(server)
        server.close()
        died_at = time.time()
        pod.crash("server", at=time.time() + 1)
        crashed = "stale", "OOMKilled", False
        wait_for_value(lambda: members.verdict(sidecar.lease_name), crashed)
        outlast_a_collection(api, group="web")
        renewed = api.get_lease(sidecar.lease_name)["spec"]["renewTime"]
        assert datetime.fromisoformat(renewed).timestamp() < died_at
        wait_for_value(lambda: members.verdict(sidecar.lease_name), crashed)
        assert "MemberBack" not in str(api.events())

        names = api.lease_names()
        with frozen(api.plane.apiserver_pid):
            wait_until(lambda: group.members is None and not any(map(group.owns, KEYS)))
            for each in (run, observer):
                wait_until(
                    lambda e=each: e.metric("leases", lease_group="web", state="live") is None
                )
        wait_until(lambda: all(map(group.owns, KEYS)))
        for each in (run, observer):
            wait_for_value(lambda e=each: e.metric("leases", lease_group="web", state="live"), 2)
        assert api.lease_names() == names
        assert all(each.running for each in processes)
        assert "OOMKilled" in watcher.output
