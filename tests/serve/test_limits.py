"""A caller of the members socket cannot use unlimited memory, or stop the process from exiting."""

import asyncio
import itertools
import subprocess
import sys

import psutil
from grpc import StatusCode

from lease_identity.runtime.limits import RateLimit
from lease_identity.serve.grpc_server import MOST_WATCHES
from lease_identity.serve.mirror import SLACK, Backlog
from lease_identity.serve.v1 import members_pb2 as pb
from tests.serve.calls import (
    HEAVY_LABELS,
    SLOW_HOLDER,
    Client,
    Event,
    code_of,
    read_until,
    refusal,
)
from tests.support.waiting import wait_until

# Otherwise the client's library would read megabytes ahead of the program.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]

FREEZING_READER = """
import grpc, signal, sys
from lease_identity.serve.v1 import members_pb2, members_pb2_grpc
stub = members_pb2_grpc.MembersStub(grpc.insecure_channel(f"unix:{sys.argv[1]}"))
next(watch := stub.WatchMembers(members_pb2.WatchMembersRequest()))
signal.raise_signal(signal.SIGSTOP)
"""


def test_too_many_watches_and_calls_are_refused(start, client, socket_path):
    start("observe", socket=socket_path, renew_interval="10s")
    client.wait_synced()
    watches = [client.watch() for _ in range(MOST_WATCHES)]
    assert all(next(watch).type == Event.SYNCED for watch in watches)
    words = refusal(lambda: next(client.watch()), StatusCode.RESOURCE_EXHAUSTED)
    assert "watches are open" in words
    watches.pop().cancel()
    wait_until(lambda: code_of(lambda: next(client.watch())) is StatusCode.OK)

    def refusals_in_a_burst():
        calls = [client.stub.ListMembers.future(pb.ListMembersRequest()) for _ in range(40)]
        return [call.exception() for call in calls if call.exception()]

    refused = wait_until(refusals_in_a_burst)[0]
    assert refused.code() is StatusCode.RESOURCE_EXHAUSTED
    assert "calls a second" in refused.details()
    wait_until(lambda: code_of(client.list) is StatusCode.OK)


def test_a_slow_reader_is_cut_off_alone(api, start, client, connect, socket_path):
    api.create_leases(10, group="g", labels=HEAVY_LABELS, annotations=SLOW_HOLDER)
    busy = [f"busy-{number}" for number in range(10)]
    for name in busy:
        api.create_lease(name, group="g", annotations=SLOW_HOLDER)
    start("observe", group="g", socket=socket_path, renew_interval="10s")
    prompt = client.wait_synced().watch()
    read_until(prompt, Event.SYNCED)
    slow = Client(connect(f"unix:{socket_path}", SMALL_WINDOW)).watch()
    assert next(slow).type == Event.ADDED

    for turn in map(str, range(SLACK // len(busy) + 10)):
        for name in busy:
            api.patch_lease(name, {"metadata": {"labels": {"turn": turn}}})
        assert [{**next(prompt).member.labels} for _ in busy] == [{"turn": turn}] * len(busy)

    words = refusal(lambda: [*itertools.islice(slow, SLACK)], StatusCode.RESOURCE_EXHAUSTED)
    assert "too far behind" in words


def test_a_frozen_reader_does_not_delay_the_exit(api, start, client, socket_path, tmp_path):
    # The exit that is forced after some seconds would skip this.
    (tmp_path / "sitecustomize.py").write_text("import atexit; atexit.register(print, 'orderly')")
    observer = start(
        "observe", socket=socket_path, renew_interval="10s", env={"PYTHONPATH": tmp_path}
    )
    watch = client.wait_synced().watch()
    read_until(watch, Event.SYNCED)
    with subprocess.Popen([sys.executable, "-c", FREEZING_READER, socket_path]) as reader:
        try:
            wait_until(lambda: psutil.Process(reader.pid).status() == psutil.STATUS_STOPPED)
            for _ in api.create_leases(30, labels=HEAVY_LABELS, annotations=SLOW_HOLDER):
                # The frozen reader is sent more than its socket can hold.
                assert next(watch).type == Event.ADDED
            assert observer.terminate() == 0
        finally:
            reader.kill()
    assert observer.output == "orderly\n"
    assert "ERROR" not in observer.log


def test_a_backlog_has_room_for_a_whole_group_that_then_vanishes():
    backlog = Backlog()
    backlog.extend(["added"] * 10_000, group_size=10_000)
    backlog.extend(["deleted"] * 10_000, group_size=0)
    assert asyncio.run(backlog.take()) == "added"
    backlog.extend(["more"] * (SLACK + 2), group_size=0)
    assert asyncio.run(backlog.take()) is None


def test_the_rate_limit_refills_up_to_its_burst():
    limit = RateLimit(per_second=2, burst=3)
    allowed = [sum(limit.allows(now) for _ in range(10)) for now in (0, 0.25, 1, 1000)]
    assert allowed == [3, 0, 2, 3]
