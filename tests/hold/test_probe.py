"""`--probe`: the Lease is renewed only while the probed server is healthy."""

from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckResponse

from tests.hold.probed_servers import answering, grpc_server, hang, raw_server
from tests.support.waiting import wait_for_value, wait_until


def wait_for_failures(instance, more: int) -> None:
    enough = instance.metric("probes_total", result="failure") + more
    wait_until(lambda: instance.metric("probes_total", result="failure") >= enough)


def test_the_lease_follows_a_grpc_server(api, start):
    health = HealthServicer()
    health.set("shop", HealthCheckResponse.NOT_SERVING)
    with grpc_server(health) as port:
        holder = start("hold", probe=f"grpc://127.0.0.1:{port}/shop", lease_duration="1h")
        observer = start("observe").wait_ready()
        wait_for_failures(holder.wait_listening(), 2)
        assert api.lease_names() == set()

        health.set("shop", HealthCheckResponse.SERVING)
        wait_for_value(lambda: observer.metric("leases", state="live"), 1)
        first = api.get_lease(holder.lease_name)

        health.set("shop", HealthCheckResponse.NOT_SERVING)
        wait_for_value(lambda: observer.metric("leases", state="stale"), 1)
        assert holder.metric("holder_state", state="paused") == 1
        assert "paused while the probe fails (it answered NOT_SERVING)" in holder.get("/readyz")[1]
        assert holder.get("/livez")[0] == 200

        health.set("shop", HealthCheckResponse.SERVING)
        wait_for_value(lambda: observer.metric("leases", state="live"), 1)
        (resumed,) = api.list_leases()
        assert resumed["metadata"]["uid"] == first["metadata"]["uid"]
        assert resumed["spec"]["holderIdentity"] == first["spec"]["holderIdentity"]


def test_a_real_apiserver_is_probed(api, start, control_plane):
    url, ca = control_plane.url, control_plane.ca_file
    ready = start("hold", probe=f"{url}/readyz", probe_ca=ca)
    forbidden = start("hold", probe=f"{url}/metrics", probe_insecure=True)
    not_grpc = start("hold", probe=url.replace("https", "grpcs"), probe_ca=ca)
    ready.wait_ready()
    wait_until(lambda: "it answered 403" in forbidden.wait_listening().get("/readyz")[1])
    wait_until(lambda: "its answer is not gRPC" in not_grpc.wait_listening().get("/readyz")[1])
    assert api.lease_names() == {ready.lease_name}


def test_a_probe_that_hangs_fails_and_delays_nothing_else(api, start):
    api.create_lease(age=60)
    with raw_server(hang) as port:
        runner = start("run", probe=f"http://127.0.0.1:{port}/?token=secret")
        runner.wait_for_log(r"no answer within 500ms")
        wait_for_failures(runner, 2)
        wait_for_value(lambda: runner.metric("leases", state="stale"), 1)
        assert runner.terminate() == 0
    assert api.audit(verb=["create", "update"]) == []
    assert "secret" not in runner.log


def test_a_wrong_ca_is_status_2(api, cli, tmp_path):
    result = cli("hold", probe="https://127.0.0.1:1", probe_ca=tmp_path / "missing")
    assert result.returncode == 2
    assert result.stderr.startswith("error: --probe-ca: cannot read")
    assert api.audit() == []


def test_headers_are_sent_and_a_long_timeout_is_cut(api, start):
    heard = []
    headers = ["Host: shop.example", "X-Key: secret", "X-Key: 2", "User-Agent: kube-probe"]
    with raw_server(answering(200, heard=heard)) as port:
        flags = {"probe": f"http://[127.0.0.1]:{port}", "probe_timeout": "1h"}
        holder = start("hold", probe_header=headers, **flags)
        wait_until(api.lease_names)
    lines = set(heard[0].decode().split("\r\n"))
    assert {"Host: shop.example", "X-Key: secret, 2", "User-Agent: kube-probe"} < lines
    assert "longer than the renew interval" in holder.log
    assert "secret" not in holder.log
