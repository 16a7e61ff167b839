"""`--grpc-listen`."""

import json
import socket
from importlib.metadata import version

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from packaging.version import Version

from tests.serve.calls import refusal
from tests.support.api import HOLD_VERBS
from tests.support.ports import free_port

SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING


def test_readiness_follows_the_lease_and_liveness_does_not(api, start, connect, grpcurl):
    account, address = api.create_account([]), f"127.0.0.1:{free_port()}"
    holder = start("hold", kubeconfig=account.kubeconfig, grpc_listen=address, log_format="json")
    holder.wait_for_log(f"serving grpc://{address}")
    health = HealthStub(connect(address))

    def check(service):
        return health.Check(HealthCheckRequest(service=service), timeout=30).status

    def watch(service):
        return health.Watch(HealthCheckRequest(service=service), timeout=120)

    readiness, unknown = watch("readiness"), watch("other")
    assert next(readiness).status == NOT_SERVING
    assert [*map(check, ["liveness", "readiness", ""])] == [SERVING, NOT_SERVING, NOT_SERVING]
    assert "liveness or readiness" in refusal(lambda: check("other"), grpc.StatusCode.NOT_FOUND)
    assert next(unknown).status == HealthCheckResponse.SERVICE_UNKNOWN

    api.set_verbs(account, HOLD_VERBS)
    assert next(readiness).status == SERVING
    assert "grpc.health.v1.Health" in grpcurl(address, "list").split()
    answer = grpcurl("-d", '{"service": "liveness"}', address, "grpc.health.v1.Health/Check")
    assert json.loads(answer) == {"status": "SERVING"}
    if Version(version("grpcio-health-checking")) >= Version("1.85"):  # As the manual says.
        listed = json.loads(grpcurl(address, "grpc.health.v1.Health/List"))
        assert listed["statuses"].keys() == {"startup", "liveness", "readiness", ""}

    api.set_verbs(account, [])
    assert next(readiness).status == NOT_SERVING
    assert check("liveness") == SERVING
    assert not unknown.done()  # The protocol keeps it open, because the service may appear later.

    assert holder.terminate() == 0
    assert all(json.loads(line)["level"] != "error" for line in holder.log.splitlines())


def test_a_busy_port_is_refused_even_if_its_owner_would_share(api, cli):
    port = free_port()
    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        result = cli("hold", grpc_listen=f"127.0.0.1:{port}")
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"error: --grpc-listen: 127.0.0.1:{port} is already in use")
    assert api.audit() == []


@pytest.mark.parametrize("flag", ["grpc-listen", "socket"])
def test_without_the_extra_a_flag_says_what_to_install(cli, tmp_path, socket_path, flag):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['grpc'] = None")
    value = socket_path if flag == "socket" else f"127.0.0.1:{free_port()}"
    result = cli("observe", f"--{flag}={value}", env={"PYTHONPATH": tmp_path})
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: --{flag}: ")
    assert "pip install '.[grpc]'" in result.stderr
