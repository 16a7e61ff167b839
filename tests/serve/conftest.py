import contextlib
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest

from tests.serve.calls import Client
from tests.support.conda_forge import find_program

_OPTIONS = {
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 100,
}


@pytest.fixture
def socket_path():
    """Not under `tmp_path`, which may be too long for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "members.sock")


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda target, options=(): stack.enter_context(
            grpc.insecure_channel(target, [*_OPTIONS.items(), *options])
        )


@pytest.fixture
def client(connect, socket_path) -> Client:
    return Client(connect(f"unix:{socket_path}"))


@pytest.fixture(scope="session")
def grpcurl():
    """Runs a call that must succeed, and returns what it printed."""
    program = find_program("grpcurl")

    def run(*arguments: object) -> str:
        command = [program, "-plaintext", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
