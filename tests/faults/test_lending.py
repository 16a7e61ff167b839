"""`hold --take-keys` during faults. The programs' own records show who worked, and when."""

import contextlib
import itertools
import json
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.faults.member import INTERVAL
from tests.faults.outages import frozen
from tests.hold.probed_servers import answering, raw_server
from tests.support.instance import Instance
from tests.support.notes import write_false_note
from tests.support.programs import require_program
from tests.support.records import write_record
from tests.support.sidecars import (
    Promise,
    Sidecar,
    keys_won_by,
    make_roster,
    stable_name,
    winner_of,
)
from tests.support.waiting import wait_for_value, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
SHARDS = [f"shard-{number}" for number in range(12)]
# A promise of a slow sidecar lasts longer than a fast one needs to start and to take a key.
FAST, SLOW = INTERVAL / 2, 3 * INTERVAL


@pytest.fixture
def sidecar(launcher):
    def start(interval: float, **flags) -> Sidecar:
        return Sidecar(launcher, renew_interval=f"{interval}s", lease_duration="1m", **flags)

    yield start
    for each in launcher.instances:
        assert "Traceback" not in each.log, each.log


# The examples


class Piece(NamedTuple):
    began_at: float
    ended_at: float
    shard: str
    token: int
    pid: int


class Pod(NamedTuple):
    name: str
    worker: Instance
    sidecar: Sidecar | None = None


def start_example(launcher, language: str, address: str) -> Instance:
    if language == "node":
        command = [require_program("node", package="nodejs"), EXAMPLES / "share_work.mjs"]
    else:
        command = [EXAMPLES / "share_work.sh"]
        for name in ("curl", "jq"):
            require_program(name, package=name)
    return launcher.spawn(command, {"SIDECAR_URL": f"http://{address}"})


def pieces_of(*workers: Instance) -> list[Piece]:
    return sorted(
        Piece(float(began_at), float(ended_at), shard, int(token), each.pid)
        for each in workers
        for shard, token, began_at, ended_at in re.findall(
            r"(\S+) token (\d+) from (\S+) to (\S+)\n", each.output
        )
    )


def wait_until_shared_by(*pods: Pod) -> None:
    """Until each shard gets new work, in the pod that the hash names."""
    since, workers = time.time(), {each.name: each.worker for each in pods}
    due = {(shard, workers[winner_of(shard, workers)].pid) for shard in SHARDS}

    def still_due():
        return due - {(v.shard, v.pid) for v in pieces_of(*workers.values()) if v.began_at > since}

    wait_for_value(still_due, set(), 45)


def test_node_and_the_shell_share_keys_with_python(api, launcher, sidecar):
    def start_pod(language):
        if language == "python":
            before, program = api.lease_names("workers"), Path(__file__).with_name("shards.py")
            command = [sys.executable, "-P", program, EXAMPLES / "share_work.py", api.namespace]
            worker = launcher.spawn(command, {"KUBECONFIG": api.plane.kubeconfig})
            return Pod(*wait_until(lambda: api.lease_names("workers") - before), worker)
        beside = sidecar(INTERVAL, group="workers")
        worker = start_example(launcher, language, beside.address)
        wait_until(lambda: beside.name in api.lease_names("workers"))
        return Pod(beside.name, worker, beside)

    pods = {language: start_pod(language) for language in ("python", "node", "sh")}
    wait_until_shared_by(*pods.values())

    for language, old in pods.items():
        pods[language] = start_pod(language)
        wait_until_shared_by(old, *pods.values())
        if old.sidecar:  # Its server runs on, and must let the keys go by itself.
            assert old.sidecar.process.terminate() == 0
        assert old.worker.terminate() == 0
    wait_until_shared_by(*pods.values())

    with frozen(api.plane.apiserver_pid):
        lost_at = time.time() + 2.5 * INTERVAL
        time.sleep(4 * INTERVAL)
        assert pieces_of(*launcher.instances)[-1].began_at < lost_at
    wait_until_shared_by(*pods.values())

    pods.pop("node").sidecar.process.kill()
    wait_until_shared_by(*pods.values())
    pods["sh"].worker.kill()
    pods.pop("sh").sidecar.process.kill()
    wait_until_shared_by(*pods.values())

    for shard in SHARDS:
        pieces = [each for each in pieces_of(*launcher.instances) if each.shard == shard]
        for earlier, later in itertools.pairwise(pieces):
            assert earlier.ended_at <= later.began_at, (earlier, later)
            assert later.token >= earlier.token + (later.pid != earlier.pid), (earlier, later)


@pytest.mark.parametrize("language", ["node", "sh"])
def test_an_example_does_no_work_on_a_reply_that_comes_too_late(launcher, language):
    reply, asked = {"token": 1, "validForSeconds": 0.7, "wanted": False}, []

    def answer_late(peer):
        asked.append(peer.recv(65536))
        time.sleep(0.7 if b"/shard-0 " in asked[-1] else 0)
        peer.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + json.dumps(reply).encode())

    with raw_server(answer_late) as port:
        worker = start_example(launcher, language, f"127.0.0.1:{port}")
        wait_until(lambda: sum(b"PUT /v1/claims/shard-0 " in each for each in asked) > 1)
        assert "shard-0 " not in worker.output
        reply["validForSeconds"] = 60
        wait_until(lambda: "shard-0 " in worker.output)
        worker.kill()


# Promises


def long_promise(lender: Sidecar, key: str) -> Promise:
    def is_long(promise):
        return promise and promise.ends_at - time.monotonic() > 1.3 * SLOW

    return wait_until(lambda: lender.claim(key), 45, satisfies=is_long)


def check_kept(promise: Promise, key: str, *takers: Sidecar) -> None:
    """One of them gets the key, but only after the promise."""
    taken = wait_until(lambda: next(filter(None, (each.claim(key) for each in takers)), None), 45)
    assert taken.received_at > promise.ends_at
    assert taken.token > promise.token


def start_pair(sidecar, **flags) -> tuple[Sidecar, Sidecar, str]:
    """A slow lender, its fast peer, and a key of the lender."""
    peer = sidecar(FAST)
    peer.wait_for_claim("first", "1ms")  # A slow member would wait long for the first roster.
    lender = sidecar(SLOW, **flags)
    return lender, peer, next(keys_won_by(lender.name, peer.name))


@pytest.mark.parametrize("stable_id", [None, "vm"])
def test_a_promise_is_kept_at_sigterm(sidecar, stable_id):
    lender, peer, key = start_pair(sidecar, stable_id=stable_id)
    unclaimed = next(each for each in keys_won_by(lender.name, peer.name) if each != key)
    first = long_promise(lender, key)
    lender.process.send_signal(signal.SIGTERM)

    last = wait_until(lambda: lender.claim(key), satisfies=lambda promise: promise.wanted)
    assert last.token == first.token
    lender.process.wait_for_log("it waits until the claims on 1 key are released")
    assert lender.claim(unclaimed) is None
    check_kept(last, key, peer)
    assert lender.process.wait_exit() == 0


@pytest.mark.parametrize("deleted", ["its Lease", "the roster"])
def test_a_promise_is_kept_when_a_lease_is_deleted(api, sidecar, deleted):
    make_roster(api)
    lender = sidecar(SLOW)
    # The peer will rank higher. Otherwise the lender would simply take the key again.
    key = next(keys_won_by(stable_name("peer"), lender.name))
    lender.wait_for_claim(key)
    peer = sidecar(FAST, stable_id="peer")
    wait_until(lambda: lender.claim(key).wanted)
    promise = long_promise(lender, key)

    api.delete_lease(lender.name if deleted == "its Lease" else "web.owners")

    check_kept(promise, key, peer)


def test_a_sidecar_that_is_refused_keeps_its_promise(api, sidecar):
    lender, peer, key = start_pair(sidecar, data={"version": "1"})
    lender.wait_for_claim(key)
    write_record(api, {"version": "2"})
    # It checks the requirements when it joins again, at its next renewal.
    promise = long_promise(lender, key)
    api.delete_lease(lender.name)

    check_kept(promise, key, peer)
    assert lender.process.wait_exit() == 4


@pytest.mark.parametrize("has_note", [False, True], ids=["no-note", "ended"])
@pytest.mark.parametrize("stable_id", [None, "vm"])
def test_a_promise_outlives_a_sidecar_that_is_killed(api, sidecar, stable_id, has_note):
    lender, peer, key = start_pair(sidecar, stable_id=stable_id)
    promise = long_promise(lender, key)

    lender.process.kill()
    if has_note:
        write_false_note(api, lender.name)
    successor = sidecar(FAST, stable_id=stable_id, members_listen=lender.address)

    check_kept(promise, key, successor, peer)


# The probe


@contextlib.contextmanager
def server_that(is_up: Callable[[], bool]) -> Iterator[str]:
    with raw_server(lambda peer: answering(200 if is_up() else 500)(peer)) as port:
        yield f"http://127.0.0.1:{port}"


def test_the_keys_move_while_the_probe_fails_and_then_come_back(sidecar):
    is_up = True
    with server_that(lambda: is_up) as url:
        lender, peer, key = start_pair(sidecar, probe=url)
        promise = lender.wait_for_claim(key)

        is_up = False
        deadline = time.monotonic() + 30
        while renewed := lender.claim(key):
            promise = renewed
            assert time.monotonic() < deadline, "it still gives claims"
            time.sleep(0.1)
        status, reply = lender.call("PUT", f"/v1/claims/{key}")
        assert status in (409, 503), reply
        check_kept(promise, key, peer)

        moved = peer.wait_for_claim(key)
        is_up = True
        check_kept(moved, key, lender)


def test_a_server_in_a_crash_loop_takes_nothing(api, sidecar):
    """Its sidecar runs all the time."""
    interval, crashes, crashes_at = SLOW / 2, 0, None

    def is_up():
        nonlocal crashes, crashes_at
        crashes_at = crashes_at or time.monotonic() + interval / 2
        if crashes < 3 and time.monotonic() > crashes_at:
            crashes, crashes_at = crashes + 1, None
            return False
        return True

    make_roster(api)
    healthy = sidecar(SLOW)
    key = next(keys_won_by(stable_name("looping"), healthy.name))
    token = healthy.wait_for_claim(key).token

    def is_wanted():
        promise = healthy.claim(key)
        assert promise.token == token
        return promise.wanted

    with server_that(is_up) as url:
        sidecar(interval, probe=url, stable_id="looping")
        wait_until(is_wanted, 60)
        assert crashes == 3, "the key is wanted only when the server stays up"
