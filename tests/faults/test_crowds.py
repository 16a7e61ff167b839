"""More clients than the process has descriptors, on all of its listeners."""

import contextlib
import re
import resource
import select
import socket
import tempfile
from pathlib import Path

import grpc
import h2.connection
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from lease_identity.serve.grpc_server import MOST_WATCHES
from tests.faults.fleet import let_it_last
from tests.faults.injections import refuse
from tests.faults.member import Member
from tests.serve.calls import Client, Event, code_of, read_until
from tests.support.ports import free_port
from tests.support.programs import require_linux
from tests.support.waiting import wait_for_value, wait_until

FILES = 256
CROWD = 280
LIMITED = ["sh", "-c", f'ulimit -n {FILES} && exec "$@"', "sh"]
LIVENESS = HealthCheckRequest(service="liveness")


def http2(path: str | None = None) -> bytes:
    """The start of a connection, and of a call whose request never comes."""
    connection = h2.connection.H2Connection()
    connection.initiate_connection()
    if path:
        target = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": path}
        headers = {**target, "content-type": "application/grpc", "te": "trailers"}
        connection.send_headers(1, [*headers.items()])
    return connection.data_to_send()


# What each client sends to --listen, --grpc-listen and --socket. None of them ever reads.
HABITS = {
    "silent": (b"", b"", b""),
    "idle": (b"GET /livez HTTP/1.1\r\nHo", http2(), http2()),
    "half-a-request": (
        b"POST /livez HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n",
        http2("/grpc.health.v1.Health/Check"),
        http2("/lease_identity.v1.Members/ListMembers"),
    ),
}


class Subject:
    """A `run` with few descriptors and all three listeners, and the clients that crowd it."""

    def __init__(self, start, kubeconfig: Path, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        path, port = f"{stack.enter_context(tempfile.TemporaryDirectory())}/m.sock", free_port()
        self.health, self.members = f"127.0.0.1:{port}", f"unix:{path}"
        self.instance = start(
            prefix=LIMITED,
            kubeconfig=kubeconfig,
            grpc_listen=self.health,
            socket=path,
            renew_interval="1s",
            log_format="json",
        ).wait_ready(60)
        self.addresses = [("127.0.0.1", self.instance.port), ("127.0.0.1", port), path]

    def crowd(self, address, words: bytes) -> list[socket.socket]:
        family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        clients = [self._stack.enter_context(socket.socket(family)) for _ in range(CROWD)]
        for client in clients:
            client.connect(address)
            with contextlib.suppress(ConnectionError):
                client.send(words, socket.MSG_DONTWAIT)
        return clients

    def channel(self, target: str) -> grpc.Channel:
        """With a connection of its own."""
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        return self._stack.enter_context(grpc.insecure_channel(target, options))

    def check_liveness(self) -> grpc.StatusCode:
        return code_of(lambda: HealthStub(self.channel(self.health)).Check(LIVENESS, timeout=10))

    def renewals(self) -> float:
        return self.instance.metric("renewals_total", result="success")


@pytest.fixture
def subject(api, start, proxy, tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8 * CROWD), hard))
    member = Member("member", api, tmp_path)
    member.cluster = {"server": proxy.url, "certificate-authority": str(proxy.ca_file)}
    with contextlib.ExitStack() as stack:
        yield Subject(start, member.write_kubeconfig(), stack)


def still_open(clients: list[socket.socket]) -> int:
    """How many the server has not closed. This reads nothing."""
    poll = select.poll()
    for client in clients:
        poll.register(client, select.POLLRDHUP)
    return len(clients) - len(poll.poll(0))


@pytest.mark.parametrize("habit", HABITS)
def test_a_crowd_on_every_listener(api, proxy, subject, habit):
    instance = subject.instance
    members = Client(subject.channel(subject.members)).wait_synced().watch()
    read_until(members, Event.SYNCED)
    health = HealthStub(subject.channel(subject.health)).Watch(LIVENESS)
    next(health)

    crowds = [*map(subject.crowd, subject.addresses, HABITS[habit])]

    assert instance.get("/livez") == (200, "ok\n")
    assert psutil.Process(instance.pid).num_fds() < FILES - 32
    with proxy.injecting(refuse(500), "update") as refused:  # So that it has to connect again.
        wait_until(lambda: refused)
    before = subject.renewals()
    wait_until(lambda: subject.renewals() > before)
    assert "open files" not in instance.log

    wait_for_value(lambda: [*map(still_open, crowds)], [0, 0, 0], 60)
    assert subject.check_liveness() is grpc.StatusCode.OK
    joined = api.create_lease()["metadata"]["name"]
    assert any(event.member.name == joined for event in members)
    assert health.is_active()
    assert sorted(re.findall(r'"(\w+):\S+ is at its limit', instance.log)) == ["http"]
    assert instance.events.count("connection_limit") == 1
    assert len(instance.events) < 20
    assert instance.terminate() == 0


def test_clients_that_ask_without_end_and_never_read(subject):
    requests = b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n" * 2000
    scrapers = subject.crowd(subject.addresses[0], requests)

    assert subject.instance.get("/livez") == (200, "ok\n")
    wait_for_value(lambda: still_open(scrapers), 0)
    assert subject.instance.get("/readyz") == (200, "ok\n")


def test_quiet_watches_stay_and_leave_room_for_a_probe(subject):
    watches = [
        HealthStub(subject.channel(subject.health)).Watch(LIVENESS) for _ in range(MOST_WATCHES)
    ]
    assert {next(watch).status for watch in watches} == {HealthCheckResponse.SERVING}
    idle = HealthStub(subject.channel(subject.health))
    idle.Check(LIVENESS, timeout=10)

    let_it_last(22)  # Longer than any of the server's timeouts.

    assert all(watch.is_active() for watch in watches)
    assert idle.Check(LIVENESS, timeout=10).status == HealthCheckResponse.SERVING
    assert subject.check_liveness() is grpc.StatusCode.OK
    assert "connection_limit" not in subject.instance.events


def test_something_else_has_taken_every_descriptor(api, start):
    require_linux("prlimit")
    holder = start("hold", log_format="json").wait_ready()
    (name,) = api.lease_names()
    limits = resource.prlimit(holder.pid, resource.RLIMIT_NOFILE)

    resource.prlimit(holder.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with socket.create_connection(("127.0.0.1", holder.port)):
        holder.wait_for_log("cannot accept a connection .Too many open files")
        let_it_last(1)
        before = api.get_lease(name)
        wait_until(lambda: api.get_lease(name) != before)  # On the connection that it has.
    resource.prlimit(holder.pid, resource.RLIMIT_NOFILE, limits)

    assert holder.get("/livez") == (200, "ok\n")
    assert holder.events.count("connection_limit") == 1
    assert "Traceback" not in holder.log
