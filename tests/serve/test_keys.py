"""The calls about keys, over HTTP and gRPC. tests/faults/test_lending.py has the faults."""

import asyncio
import contextlib
import signal
import socket
import sys
import time
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import pytest
from aiohttp import EMPTY_PAYLOAD, web
from grpc import StatusCode
from yarl import URL

from lease_identity import Group, Identity
from lease_identity.ownership.lender import Promise
from lease_identity.serve.members_http import MembersApi
from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import KeysStub
from tests.serve.calls import refusal
from tests.support.command import run_cli
from tests.support.ports import free_port
from tests.support.sidecars import Sidecar, call, keys_won_by, make_roster, stable_name
from tests.support.waiting import wait_for_value, wait_until

INTERVAL = 60  # So that no promise ends by accident.
ODD_KEYS = [
    *("a/b", "/a", "a/", "a//b", "/", "a b", " ", "a+b", "100%", "%2F", "%ff", "a?b=c&d#e", "a;b"),
    *("line\nbreak", "end\n", "\0", "{x}", "東京", "🔑", "\u00e9", "e\u0301", ".", "..", "a/../b"),
    "ü" * 512,
]
# Replaces `python -m lease_identity`, which is passed as the first three arguments.
_MAIN_WITH_TWO_CLAIMS = """
import sys
from lease_identity.cli.main import main
from lease_identity.ownership import lender
lender.MOST_HELD_KEYS = 2
del sys.argv[1:4]
main()
"""


@contextlib.contextmanager
def python_member(where):
    with Identity(group="web", **where) as me, Group(identity=me) as group:
        yield me, group


@pytest.fixture
def start_sidecar(api, launcher, socket_path):
    def start(**flags) -> Sidecar:
        make_roster(api)
        timings = {"renew_interval": INTERVAL, "lease_duration": "1h"}
        sidecar = Sidecar(launcher, socket=socket_path, **timings, **flags)
        sidecar.wait_for_claim("first")
        sidecar.release("first")
        return sidecar

    return start


class Keys:
    def __init__(self, channel) -> None:
        self._stub = KeysStub(channel)

    def owner(self, key: str, **request) -> pb.GetOwnerResponse:
        return self._stub.GetOwner(pb.GetOwnerRequest(key=key, **request), timeout=30)

    def claim(self, key: str, **request) -> pb.ClaimKeyResponse:
        return self._stub.ClaimKey(pb.ClaimKeyRequest(key=key, **request), timeout=30)

    def release(self, key: str) -> None:
        self._stub.ReleaseKey(pb.ReleaseKeyRequest(key=key), timeout=30)


@pytest.fixture
def keys(client) -> Keys:
    return Keys(client.channel)


def can_claim(group: Group, key: str) -> bool:
    with contextlib.suppress(TimeoutError), group.claim(key, timeout=0):
        return True
    return False


def test_a_key_is_claimed_wanted_and_handed_over(where, start_sidecar, keys):
    sidecar = start_sidecar()
    status, reply = sidecar.call("PUT", "/v1/claims/a")
    token = reply["token"]
    assert (status, reply) == (200, {"token": token, "validForSeconds": 5, "wanted": False})
    assert keys.claim("a").claim == pb.Claim(token=token, valid_for_seconds=5)
    assert sidecar.call("PUT", "/v1/claims?key=a&for=1500ms")[1]["validForSeconds"] == 1.5
    assert keys.claim("a", for_seconds=0.25).claim.valid_for_seconds == 0.25
    # It promises no more than it can keep without the API.
    assert 5 < sidecar.call("PUT", "/v1/claims/a?for=1h")[1]["validForSeconds"] < 2 * INTERVAL
    assert 5 < keys.claim("a", for_seconds=3600).claim.valid_for_seconds < 2 * INTERVAL
    status, reply = sidecar.call("GET", "/v1/owner?key=a")
    assert (status, reply["owner"]["name"], reply["mine"]) == (200, sidecar.name, True)
    assert (keys.owner("a").owner.name, keys.owner("a").mine) == (sidecar.name, True)
    sidecar.release("never claimed")

    released, expiring, free, *_ = keys_won_by(stable_name("peer"), sidecar.name)
    for duration in ("1s", "1h", "1ms"):  # A shorter promise does not take a longer one back.
        sidecar.claim(released, duration)
    ends_at = sidecar.claim(expiring, "3s").ends_at
    with python_member(where | {"stable_id": "peer"}) as (me, group):
        with group.claim(free, timeout=30):
            wait_until(lambda: keys.owner(free).owner.name == me.name)
            status, reply = sidecar.call("PUT", f"/v1/claims/{free}")
            assert (status, reply["error"]) == (409, "the key is another member's")
            assert reply["owner"]["name"] == me.name
            refused = keys.claim(free)
            assert (refused.HasField("claim"), refused.owner.name) == (False, me.name)
            assert (keys.owner(free).owner.name, keys.owner(free).mine) == (me.name, False)
        with group.claim(expiring, timeout=30):
            assert time.monotonic() > ends_at

        assert not can_claim(group, released)
        assert sidecar.claim(released).wanted
        assert keys.claim(released).claim.wanted
        assert sidecar.call("GET", f"/v1/owner?key={released}")[1]["mine"]
        keys.release(released)
        with group.claim(released, timeout=30) as claim:
            assert claim.token > token


def test_any_text_is_the_same_key_as_in_python(where, start_sidecar, keys):
    sidecar = start_sidecar()
    for key in ODD_KEYS:
        assert sidecar.claim(key), key
    sidecar.process.send_signal(signal.SIGTERM)  # It now renews only the claims that it has.
    wait_until(lambda: sidecar.claim(ODD_KEYS[0]).wanted)
    status, reply = sidecar.call("PUT", "/v1/claims/other")
    assert status in (409, 503), reply

    with python_member(where) as (_, group), group.claim("other", timeout=30):
        for key in ODD_KEYS:
            query = urlencode({"key": key})
            assert not can_claim(group, key), key
            assert sidecar.call("PUT", f"/v1/claims/{quote(key, safe='')}")[0] == 200, key
            assert sidecar.call("PUT", f"/v1/claims?{query}")[0] == 200, key
            assert sidecar.call("GET", f"/v1/owner?{query}")[1]["mine"], key
            assert keys.claim(key).claim.wanted, key
        assert sidecar.call("PUT", "/v1/claims/a+b")[0] == 200  # In a path, it is not a space.
        *some, last = ODD_KEYS
        for key in some:
            sidecar.release(key)
        wait_for_value(lambda: [key for key in ODD_KEYS if not can_claim(group, key)], [last])


def test_wrong_calls_and_too_many_claims_are_refused(start_sidecar, keys):
    sidecar = start_sidecar(prefix=[sys.executable, "-c", _MAIN_WITH_TWO_CLAIMS])
    long_key = "ü" * 512 + "x"
    for request, status, said in [
        ("PUT /v1/claims", 400, "missing or empty"),
        ("PUT /v1/claims/", 400, "missing or empty"),
        ("DELETE /v1/claims/", 400, "missing or empty"),
        ("GET /v1/owner", 400, "missing or empty"),
        (f"PUT /v1/claims/{quote(long_key)}", 400, "1,025 bytes; the limit is 1,024"),
        (f"GET /v1/owner?key={quote(long_key)}", 400, "1,025 bytes; the limit is 1,024"),
        ("PUT /v1/claims/%ff", 400, "not UTF-8"),
        ("PUT /v1/claims?key=%ff", 400, "not UTF-8"),
        ("PUT /v1/claims/a?key=b", 400, "in the path and in a parameter"),
        ("PUT /v1/claims/a?for=0", 400, "use 1ms to 1h"),
        ("PUT /v1/claims/a?for=61m", 400, "use 1ms to 1h"),
        ("PUT /v1/claims/a?for=soon", 400, "'soon'"),
        ("PUT /v1/claims/a?for=", 400, "for"),
        ("PUT /v1/claims/a?for=1s&for=2s", 400, "'for' is repeated"),
        ("PUT /v1/claims/a for=20s", 400, "has a body"),
        ("PUT /v1/claims/a?group=web", 400, "'group' is not known"),
        ("GET /v1/owner?key=a&group=other", 404, "'other' is not watched here"),
    ]:
        reply = sidecar.call(*request.split())
        assert reply[0] == status and said in reply[1]["error"], (request, reply)
    status, reply = sidecar.call("PUT", "/v1/claims/a", iter([b"for=20s"]))  # It goes in chunks.
    assert status == 400 and "has a body" in reply["error"]
    assert sidecar.call("DELETE", "/v1/claims/a", iter([]))[0] == 204
    for wrong in (
        lambda: keys.claim(""),
        lambda: keys.release(long_key),
        lambda: keys.owner("a", group="other"),
        *(lambda v=v: keys.claim("a", for_seconds=v) for v in (0, -1, 3601, float("nan"))),
    ):
        refusal(wrong, StatusCode.INVALID_ARGUMENT)

    assert sidecar.claim("a") and sidecar.claim("b")
    status, reply = sidecar.call("PUT", "/v1/claims/c")
    assert status == 429 and "claims on 2 keys" in reply["error"]
    assert "claims on 2 keys" in refusal(lambda: keys.claim("c"), StatusCode.RESOURCE_EXHAUSTED)
    assert sidecar.claim("a"), "an open claim can still be renewed"
    sidecar.release("b")
    assert sidecar.claim("c", "1ms")
    wait_for_value(lambda: sidecar.call("PUT", "/v1/claims/d")[0], 200)  # When that has expired.


def test_a_burst_of_connections_is_answered(start_sidecar):
    """Node.js opens all of them before it sends a request on any."""
    host, port = start_sidecar().address.split(":")
    with contextlib.ExitStack() as stack:
        peers = [stack.enter_context(socket.create_connection((host, port))) for _ in range(200)]
        time.sleep(0.1)
        for number, peer in enumerate(peers):
            peer.sendall(f"PUT /v1/claims/{number} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
        assert {peer.recv(12) for peer in peers} == {b"HTTP/1.1 200"}


def test_nothing_is_promised_without_a_share(api, launcher, socket_path, keys):
    blind = Sidecar(launcher, kubeconfig=api.create_account([]).kubeconfig, socket=socket_path)
    new = Sidecar(launcher, renew_interval=INTERVAL, lease_duration="1h")
    blind.process.wait_for_log("serving unix:")
    for request in ("PUT /v1/claims/a", "GET /v1/owner?key=a"):
        assert blind.call(*request.split())[0] == 503
    for unanswered in (lambda: keys.claim("a"), lambda: keys.owner("a")):
        assert "not current" in refusal(unanswered, StatusCode.UNAVAILABLE)

    new.process.wait_for_log("the roster is new")
    wait_for_value(
        lambda: new.call("GET", "/v1/owner?key=a"), (200, {"owner": None, "mine": False})
    )
    status, reply = new.call("PUT", "/v1/claims/a")
    assert status == 503 and "can promise no key now: the roster is new" in reply["error"]


@pytest.mark.parametrize("command", ["run", "observe", "hold"])
def test_other_instances_name_the_owner_and_give_no_claims(
    where, start, socket_path, keys, command
):
    address = f"127.0.0.1:{free_port()}"
    start(command, group="web", members_listen=address, socket=socket_path)

    def owner_name():
        status, reply = call(address, "GET", "/v1/owner?key=a&group=web")
        return status == 200 and not reply["mine"] and reply["owner"] and reply["owner"]["name"]

    with python_member(where) as (me, group):
        wait_until(lambda: group.owns("a"))
        wait_for_value(owner_name, me.name)
        assert keys.owner("a").owner.name == me.name
    for method in ("PUT", "DELETE"):
        status, reply = call(address, method, "/v1/claims/a")
        assert status == 404 and "use `hold --take-keys`" in reply["error"]
    assert "--take-keys" in refusal(lambda: keys.claim("a"), StatusCode.INVALID_ARGUMENT)


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
@pytest.mark.parametrize(
    ("peer", "listener", "is_allowed"),
    [
        ("127.0.0.1", "127.0.0.1", True),
        ("::1", "::1", True),
        ("192.0.2.1", "192.0.2.2", False),
        ("192.0.2.1", "127.0.0.1", False),
        ("127.0.0.6", "192.0.2.2", False),  # A mesh's proxy, for a client elsewhere.
        (None, "127.0.0.1", False),
    ],
)
def test_claims_need_loopback_at_both_ends(method, peer, listener, is_allowed):
    """The addresses are only values: nothing connects."""
    ends, reached = {"peername": peer and (peer, 1), "sockname": (listener, 2)}, []

    def note(*_):
        reached.append(method)
        return Promise(1, 5, wanted=False)

    calls = SimpleNamespace(claim=note, release=note)
    routes = MembersApi(SimpleNamespace(scope=None), None, None, calls)
    handler = routes.claim if method == "PUT" else routes.release
    request = SimpleNamespace(
        get_extra_info=ends.get,
        rel_url=URL("/v1/claims/a"),
        content_length=0,
        content=EMPTY_PAYLOAD,
    )
    with contextlib.nullcontext() if is_allowed else pytest.raises(web.HTTPForbidden):
        asyncio.run(handler(request))
    assert bool(reached) == is_allowed


@pytest.mark.parametrize("address", [None, "192.0.2.1:8082"])
def test_taking_keys_needs_a_way_to_claim_them(address):
    """It ends before it reads a kubeconfig or opens a port."""
    result = run_cli("hold", take_keys=True, members_listen=address)
    assert result.returncode == 2
    assert "--take-keys" in result.stderr
    assert "add --members-listen 127.0.0.1:8082, or --socket" in " ".join(result.stderr.split())
