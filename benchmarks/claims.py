"""The time of a claim at a sidecar, and the memory of each way to hold a Lease."""

import socket
import tempfile
import time
from collections.abc import Callable
from statistics import median, quantiles

import grpc
import psutil

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from lease_identity.serve.v1 import members_pb2 as pb
from lease_identity.serve.v1.members_pb2_grpc import KeysStub
from tests.support.ports import free_port
from tests.support.sidecars import Sidecar, make_roster
from tests.support.waiting import wait_until

CLAIMS = 5000
KEYS = 1000  # So a fifth of the claims are new, and the others are renewals.
DEFAULTS = {"renew_interval": None, "lease_duration": None, "listen": None}
SETTLE_SECONDS = 3


def measure(plane: ControlPlane) -> list[Row]:
    return [*_times(plane), *_memory(plane)]


def _times(plane: ControlPlane) -> list[Row]:
    with rig.namespace(plane) as (api, launcher), tempfile.TemporaryDirectory() as folder:
        make_roster(api, "web")
        sidecar = Sidecar(launcher, socket=f"{folder}/socket", **DEFAULTS)
        sidecar.wait_for_claim("a")
        host, port = sidecar.address.split(":")

        def over_http(key: str) -> None:
            with socket.create_connection((host, int(port))) as peer:
                peer.sendall(f"PUT /v1/claims/http-{key} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
                reply = b"".join(iter(lambda: peer.recv(4096), b""))
            assert reply.startswith(b"HTTP/1.1 200"), reply

        with grpc.insecure_channel(f"unix:{folder}/socket") as channel:
            stub = KeysStub(channel)

            def over_grpc(key: str) -> None:
                assert stub.ClaimKey(pb.ClaimKeyRequest(key=key)).HasField("claim")

            (http, http_text), (_, grpc_text) = _time(over_http), _time(over_grpc)
    return [
        Row("A claim over HTTP, with a new connection", http_text, "2 ms", http < 2),
        Row("A claim over gRPC", grpc_text),
    ]


def _time(claim: Callable[[str], None]) -> tuple[float, str]:
    """The median in ms, and the result as text."""
    times = []
    for number in range(CLAIMS):
        began_at = time.perf_counter()
        claim(str(number % KEYS))
        times.append((time.perf_counter() - began_at) * 1000)
    return median(times), f"median {median(times):.2f} ms; p99 {quantiles(times, n=100)[-1]:.2f} ms"


def _memory(plane: ControlPlane) -> list[Row]:
    with rig.namespace(plane) as (api, launcher):
        for group in ("web", "exec"):
            make_roster(api, group)
        plain = launcher.start("hold", group="plain", **DEFAULTS)
        address = f"127.0.0.1:{free_port()}"
        serving = launcher.start("hold", group="serving", members_listen=address, **DEFAULTS)
        lender = Sidecar(launcher, **DEFAULTS)
        command = "sh", "-c", "echo started; exec sleep 600"
        runner = launcher.start("exec", "--", *command, group="exec", key="a", **DEFAULTS)
        lender.wait_for_claim("a")
        wait_until(lambda: api.lease_names("plain") and api.lease_names("serving"))
        wait_until(lambda: runner.output)
        time.sleep(SETTLE_SECONDS)
        (guardian,) = psutil.Process(runner.pid).children()
        return [
            Row("Memory of hold", f"{rig.memory_mb(plain):.1f} MB"),
            Row("Memory of hold --members-listen", f"{rig.memory_mb(serving):.1f} MB"),
            Row("The same, with --take-keys", f"{rig.memory_mb(lender.process):.1f} MB"),
            Row(
                "Memory of exec, and of its guardian",
                f"{rig.memory_mb(runner):.1f} MB + {rig.memory_mb(guardian):.1f} MB",
            ),
        ]
