"""The result of each kind of probe for different servers."""

import asyncio
import shutil
import subprocess
import sys
import threading

import pytest
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckResponse

from lease_identity.runtime.settings import SettingError
from tests.hold.asking import checker, make_check, probe
from tests.hold.probed_servers import Pki, Tls, answering, grpc_server, hang, raw_server
from tests.support.ports import free_port

SCHEMES = ["http", "https", "tcp", "grpc", "grpcs"]


def healthy_server(scheme, tls=None):
    if scheme.startswith("grpc"):
        return grpc_server(HealthServicer(), tls)
    return raw_server(answering(200), tls)


@pytest.fixture
def pki(tmp_path):
    return Pki(tmp_path, "trusted")


@pytest.fixture
def stranger(tmp_path):
    return Pki(tmp_path, "stranger")


@pytest.mark.parametrize("status", [200, 204, 300, 304, 399, 400, 404, 503])
def test_http_is_healthy_from_200_to_399(status):
    heard = []
    with raw_server(answering(status, "Location: /elsewhere", heard=heard)) as port:
        problem = probe(f"http://127.0.0.1:{port}/healthz?full=1")
    assert problem == (None if status < 400 else f"it answered {status}")
    assert [request.split()[:2] for request in heard] == [[b"GET", b"/healthz?full=1"]]


def test_an_endless_body_is_not_read_to_its_end():
    def talk(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            peer.sendall(b"x" * 65536)

    with raw_server(talk) as port:
        assert probe(f"http://127.0.0.1:{port}") is None


def test_each_probe_has_a_fresh_connection():
    requests_by_connection = []

    def keep_alive(peer):
        requests_by_connection.append(requests := [])
        while request := peer.recv(65536):
            requests.append(request)
            peer.sendall(b"HTTP/1.1 204 X\r\n\r\n")

    async def twice(check):
        return [await check(), await check()]

    with raw_server(keep_alive) as port:
        check = make_check(f"http://127.0.0.1:{port}")
        assert asyncio.run(twice(check)) == [None, None]
    assert [*map(len, requests_by_connection)] == [1, 1]


def test_grpc_asks_for_the_named_service():
    health = HealthServicer()
    with grpc_server(health) as port:
        url = f"grpc://127.0.0.1:{port}"
        assert probe(url) is probe(f"{url}/") is None
        assert probe(f"{url}/shop.Cart") == "it does not know this service"
        for status in ("NOT_SERVING", "UNKNOWN"):
            health.set("shop.Cart", HealthCheckResponse.ServingStatus.Value(status))
            assert probe(f"{url}/shop.Cart") == f"it answered {status}"
        health.set("shop.Cart", HealthCheckResponse.SERVING)
        assert probe(f"{url}/shop.Cart") is None
    with grpc_server(None) as port:
        assert probe(f"grpc://127.0.0.1:{port}") == "it does not serve grpc.health.v1"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_closed_port_is_a_reason(scheme):
    assert probe(f"{scheme}://127.0.0.1:{free_port()}") == "connection refused"


@pytest.mark.parametrize("scheme", ["http", "https", "grpc", "grpcs"])
@pytest.mark.parametrize(
    "answer",
    [b"", b"SSH-2.0\r\n", bytes(100_000), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"],
    ids=["nothing", "another protocol", "zeros", "cut short"],
)
def test_a_broken_answer_is_a_reason_that_quotes_no_query(scheme, answer):
    with raw_server(lambda peer: peer.recv(65536) and peer.sendall(answer)) as port:
        problem = probe(f"{scheme}://127.0.0.1:{port}/" + "?token=secret" * ("http" in scheme))
    assert problem
    assert "secret" not in problem


@pytest.mark.parametrize("scheme", ["http", "https", "grpc", "grpcs"])
def test_a_cancelled_check_closes_its_connection(scheme):
    connected, hung_up = threading.Event(), threading.Event()

    def talk(peer):
        try:
            peer.recv(65536)
            connected.set()
            hang(peer)
        finally:
            hung_up.set()

    async def cancel(check):
        task = asyncio.create_task(check())
        assert await asyncio.to_thread(connected.wait, 30)
        task.cancel()
        assert await asyncio.to_thread(hung_up.wait, 30)

    with raw_server(talk) as port:
        asyncio.run(cancel(make_check(f"{scheme}://127.0.0.1:{port}")))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_proxy_variables_are_ignored(scheme, pki, monkeypatch):
    secure = scheme.endswith("s")
    with healthy_server(scheme, Tls(*pki.issue("localhost")) if secure else None) as port:
        for name in ("http_proxy", "https_proxy", "grpc_proxy", "all_proxy", "no_proxy"):
            value = "" if name == "no_proxy" else f"http://127.0.0.1:{free_port()}"
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        assert probe(f"{scheme}://127.0.0.1:{port}", insecure=secure) is None


@pytest.mark.parametrize("scheme", ["https", "grpcs"])
def test_the_server_is_verified_unless_insecure(scheme, pki, stranger):
    with healthy_server(scheme, Tls(*pki.issue("localhost"))) as port:
        by_name, by_address = (f"{scheme}://{host}:{port}" for host in ("localhost", "127.0.0.1"))
        assert probe(by_name, ca=pki.ca) is None
        assert "not trusted" in probe(by_name)
        assert "not trusted" in probe(by_name, ca=stranger.ca)
        assert "mismatch" in probe(by_address, ca=pki.ca)
        assert probe(by_address, insecure=True) is None


@pytest.mark.parametrize("scheme", ["https", "grpcs"])
def test_a_client_certificate_is_sent_and_replaced_files_are_read(scheme, pki, stranger, tmp_path):
    cert, key = stranger.issue("client")
    ca = shutil.copy(stranger.ca, tmp_path / "ca")
    with healthy_server(scheme, Tls(*pki.issue("localhost"), client_ca=pki.ca)) as port:
        url = f"{scheme}://localhost:{port}"
        check = checker(url, ca=ca, cert=cert, key=key)
        assert "not trusted" in check()
        shutil.copy(pki.ca, ca)
        assert "not trusted" not in check()  # Now it is the server that refuses us.

        new_cert, new_key = pki.issue("client")
        new_cert.replace(cert)
        assert "does not contain the certificate's key" in check()
        new_key.replace(key)
        assert check() is None

        (both := tmp_path / "both").write_text(cert.read_text() + key.read_text())
        assert probe(url, insecure=True, cert=both) is None
        key.unlink()
        assert "cannot read" in check()


def test_a_ca_in_the_trusted_form_of_openssl_is_read(pki, tmp_path):
    ca = tmp_path / "trusted.pem"
    ca.write_text(pki.ca.read_text().replace(" CERTIFICATE-", " TRUSTED CERTIFICATE-"))
    with healthy_server("https", Tls(*pki.issue("localhost"))) as port:
        assert probe(f"https://localhost:{port}", ca=ca) is None


def test_a_wrong_file_is_refused_at_once(pki, tmp_path):
    cert, key = pki.issue("client")
    locked_cert, locked_key = pki.issue("locked", password=b"password")
    for files, setting in [
        ({"ca": tmp_path / "missing"}, "probe_ca"),
        ({"ca": tmp_path}, "probe_ca"),
        ({"ca": key}, "probe_ca"),
        ({"cert": key, "key": key}, "probe_cert"),
        ({"cert": cert}, "probe_key"),
        ({"cert": cert, "key": tmp_path / "missing"}, "probe_key"),
        ({"cert": cert, "key": pki.issue("other")[1]}, "probe_key"),
        ({"cert": locked_cert, "key": locked_key}, "probe_key"),
    ]:
        with pytest.raises(SettingError) as raised:
            checker("https://localhost", **files)
        assert raised.value.setting == setting, files


@pytest.mark.parametrize("url", ["tcp://a..b:1", "http://a\0b", "http://a b", "grpc://a:1/s?q"])
def test_a_url_that_could_never_work_is_refused_at_once(url):
    with pytest.raises(SettingError, match="probe: "):
        make_check(url)


def test_without_the_extra_a_grpc_probe_says_what_to_install(monkeypatch):
    monkeypatch.delitem(sys.modules, "lease_identity.hold.grpc_probe", raising=False)
    monkeypatch.setitem(sys.modules, "h2.connection", None)
    with pytest.raises(SettingError, match=r"pip install '\.(/slim)?\[grpc-probe\]'"):
        checker("grpc://127.0.0.1:1")


def test_a_grpc_probe_leaves_the_host_program_alone():
    program = """if True:
        import asyncio, sys
        from lease_identity.hold.settings import HolderSettings
        from lease_identity.hold.probe import Probe
        assert not {"h2", "google.protobuf"} & sys.modules.keys()
        assert asyncio.run(Probe(HolderSettings(probe=sys.argv[1]).probe_target).check()) is None
        assert "grpc" not in sys.modules
    """
    with grpc_server(HealthServicer()) as port:
        command = [sys.executable, "-W", "error", "-c", program, f"grpc://127.0.0.1:{port}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
