"""The HTTP probe treats a redirect as the kubelet does."""

import pytest

from tests.hold.asking import checker, probe
from tests.hold.probed_servers import Pki, Tls, answering, raw_server
from tests.support.ports import free_port


def redirecting(location: str, status: int = 307):
    return answering(status, f"Location: {location}")


def counting_down(last_status: int, heard: list[bytes]):
    """/3 redirects to /2, and so on. /0 gives the answer."""

    def talk(peer):
        heard.append(request := peer.recv(65536))
        left = int(request.split()[1][1:])
        head = f"{302 if left else last_status} X\r\nLocation: {left - 1}\r\nSet-Cookie: a=b"
        peer.sendall(f"HTTP/1.1 {head}\r\nContent-Length: 0\r\n\r\n".encode())

    return talk


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
@pytest.mark.parametrize(
    ("last", "problem"), [(200, None), (503, "it answered 503 after a redirect")]
)
def test_the_last_answer_counts_even_from_another_port(status, last, problem):
    heard = []
    with (
        raw_server(answering(last, heard=heard)) as target,
        raw_server(redirecting(f"http://127.0.0.1:{target}/ready?a=1#b", status)) as port,
    ):
        assert probe(f"http://127.0.0.1:{port}/healthz") == problem
    assert [request.split()[:2] for request in heard] == [[b"GET", b"/ready?a=1"]]


@pytest.mark.parametrize(
    ("redirects", "problem"), [(9, None), (10, "it redirected 10 times in a row")]
)
def test_the_tenth_redirect_fails_and_no_cookie_is_kept(redirects, problem):
    heard = []
    with raw_server(counting_down(200, heard)) as port:
        assert probe(f"http://localhost:{port}/{redirects}") == problem
    assert len(heard) == 10
    assert b"Cookie" not in b"".join(heard)


def test_another_host_is_not_asked_and_is_one_warning(caplog):
    heard = []
    with (
        raw_server(answering(503, heard=heard)) as target,
        raw_server(redirecting(f"http://localhost:{target}/login?token=secret")) as port,
    ):
        check = checker(f"http://127.0.0.1:{port}")
        assert [check(), check()] == [None, None]
    assert heard == []
    (record,) = caplog.records
    assert record.event == "probe_redirected"
    assert "another host (localhost)" in record.message
    assert "secret" not in record.message


def test_a_redirect_without_a_location_is_healthy():
    with raw_server(answering(302)) as port:
        assert probe(f"http://127.0.0.1:{port}") is None


@pytest.mark.parametrize(
    "location", ["ftp://127.0.0.1/?secret", "http://[::1/?secret", "http://127.0.0.1:x/?secret"]
)
def test_a_location_that_cannot_be_followed_fails_and_is_not_quoted(location):
    with raw_server(redirecting(location)) as port:
        problem = probe(f"http://127.0.0.1:{port}")
    assert problem == "it redirects to an address that is not a valid HTTP URL"


def test_a_redirect_to_a_closed_port_fails():
    with raw_server(redirecting(f"//127.0.0.1:{free_port()}")) as port:
        assert probe(f"http://127.0.0.1:{port}") == "connection refused"


def test_only_an_https_probe_verifies_the_server_that_it_is_sent_to(tmp_path):
    pki, stranger = Pki(tmp_path, "trusted"), Pki(tmp_path, "stranger")
    with raw_server(answering(503), Tls(*stranger.issue("localhost"))) as target:
        talk = redirecting(f"https://localhost:{target}")
        with raw_server(talk) as port:
            assert probe(f"http://localhost:{port}") == "it answered 503 after a redirect"
        with raw_server(talk, Tls(*pki.issue("localhost"))) as port:
            assert "not trusted" in probe(f"https://localhost:{port}", ca=pki.ca)
