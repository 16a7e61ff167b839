"""proxy-url, and the proxy variables."""

import pytest
from yarl import URL

from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.proxy import proxy_from_environment
from lease_identity.runtime.settings import SettingError
from tests.kube.servers import ConnectProxy, SocksProxy, server_context, serving
from tests.support.certificates import embedded
from tests.support.ports import free_port

# A name that never resolves, so only the proxy can reach it.
BEHIND_PROXY = {"server": "https://api.invalid:6443", "tls-server-name": "kubernetes"}
KINDS = [("http", ConnectProxy), ("socks5", SocksProxy)]


@pytest.mark.parametrize(("scheme", "handler"), KINDS)
def test_proxy_url(scheme, handler, control_plane, write, agreed_user):
    with serving(handler, target=control_plane.apiserver.port) as proxy:
        url = f"{scheme}://me:p%40ss@127.0.0.1:{proxy.port}"
        assert agreed_user(write(cluster=BEHIND_PROXY | {"proxy-url": url})) == "alice"
    assert proxy.seen == [("api.invalid:6443", "me:p@ss")] * 2


def test_a_proxy_over_tls(control_plane, authority, write, agreed_user, tmp_path):
    tls = server_context(authority, tmp_path)
    trusted = embedded(control_plane.ca_file.read_text() + authority.pem)
    with serving(ConnectProxy, tls, target=control_plane.apiserver.port) as proxy:
        url = f"https://localhost:{proxy.port}"
        path = write(cluster={"proxy-url": url, "certificate-authority-data": trusted})
        assert agreed_user(path) == "alice"
    assert len(proxy.seen) == 2


def test_https_proxy_variable(control_plane, write, agreed_user, monkeypatch):
    with serving(ConnectProxy, target=control_plane.apiserver.port) as proxy:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.port}")
        assert agreed_user(write()) == "alice"
        assert not proxy.seen
        assert agreed_user(write(cluster=BEHIND_PROXY)) == "alice"
        assert len(proxy.seen) == 2


@pytest.mark.parametrize(("scheme", "handler"), KINDS)
def test_a_failure_names_the_proxy_but_not_its_password(scheme, handler, write, connect):
    def failure(port):
        url = f"{scheme}://me:wrong@127.0.0.1:{port}"
        with pytest.raises(ApiError) as caught:
            connect(write(cluster=BEHIND_PROXY | {"proxy-url": url})).user()
        assert "wrong" not in str(caught.value)
        return str(caught.value)

    with serving(handler) as proxy:
        assert failure(proxy.port).startswith("the proxy answered")
    assert failure(free_port()) == "cannot reach the proxy: connection refused"


def test_an_unreadable_variable(write, connect, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:port")
    with pytest.raises(SettingError, match="HTTPS_PROXY must look like"):
        connect(write(cluster=BEHIND_PROXY))


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "localhost", True),
        ("", "[::1]", True),
        ("*", "a.test", True),
        ("b.test, A.test", "a.test", True),
        ("a.test", "api.a.test", True),
        ("a.test", "aa.test", False),
        (".a.test", "a.test", False),
        ("*.a.test", "api.a.test", True),
        ("a.test:443", "a.test", True),
        ("a.test:443", "a.test:6443", False),
        ("192.0.2.0/24", "192.0.2.1", True),
        ("192.0.2.0/24", "198.51.100.1", False),
        ("2.1", "192.0.2.1", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
    ],
)
def test_no_proxy_as_go_reads_it(no_proxy, host, direct, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = None if direct else URL("http://proxy.test:3128")
    assert proxy_from_environment(URL(f"https://{host}")) == expected
