"""Certificates that kubectl accepts and OpenSSL refuses, and the system's own authorities."""

import ssl
from contextlib import ExitStack
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from lease_identity import Identity, SettingError
from lease_identity.kube.errors import ApiError, describe
from lease_identity.kube.login import tls
from tests.kube.asking import kubectl_user_info
from tests.kube.gateway import gateway
from tests.kube.servers import ConnectProxy, server_context, serving
from tests.support.certificates import Authority, embedded

WEAK = {"key": rsa.generate_private_key(65537, 1024)}
NS_CERT_TYPE_CLIENT = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("2.16.840.1.113730.1.1"), b"\x03\x02\x07\x80"
)
ONLY_DATA_ENCIPHERMENT = x509.KeyUsage(*(bit == 3 for bit in range(9)))
ANY_USAGE = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE])
PURPOSE = "keyUsage, extendedKeyUsage or nsCertType"


@pytest.fixture
def behind(control_plane, write, tmp_path):
    """A kubeconfig for a gateway that presents `pair`."""
    with ExitStack() as stack:

        def behind(pair, authority, user=None, name=None, **options):
            url = stack.enter_context(gateway(control_plane, pair, tmp_path, **options))
            trusted = authority and embedded(authority.pem)
            cluster = {"certificate-authority-data": trusted, "tls-server-name": name}
            return write(user, {"server": url} | cluster)

        yield behind


def presenting(pair, token) -> dict:
    certificate, key = map(embedded, pair)
    return {"client-certificate-data": certificate, "client-key-data": key, "token": token}


@pytest.mark.parametrize(
    ("of_authority", "of_server", "kubectl_accepts", "advice"),
    [
        (WEAK, {}, True, "its CA needs a new RSA key of at least 2048 bits"),
        ({}, WEAK, True, "the server needs a new RSA key of at least 2048 bits"),
        ({}, {"extensions": [NS_CERT_TYPE_CLIENT]}, True, PURPOSE),
        ({}, {"extensions": [ONLY_DATA_ENCIPHERMENT]}, True, PURPOSE),
        ({}, {"extensions": [ANY_USAGE]}, True, PURPOSE),
        ({"extensions": [ANY_USAGE]}, {}, True, PURPOSE),
        ({"extensions": [ONLY_DATA_ENCIPHERMENT]}, {}, False, "keyCertSign"),
        ({}, {"lifetime": timedelta(days=-1)}, False, "check this machine's clock"),
    ],
)
def test_a_refusal_names_the_real_cause(
    of_authority, of_server, kubectl_accepts, advice, behind, connect, control_plane
):
    authority = Authority("cluster", **of_authority)
    path = behind(authority.issue("127.0.0.1", **of_server), authority)
    assert bool(kubectl_user_info(control_plane.kubectl, path)) == kubectl_accepts
    with pytest.raises(ApiError, match=advice) as caught:
        connect(path).user()
    assert "certificate-authority" not in str(caught.value)


@pytest.mark.parametrize(
    ("of_authority", "of_client", "message"),
    [({}, WEAK, "the client key is too weak"), (WEAK, {}, "chain is too weak")],
)
def test_a_weak_client_certificate(
    of_authority, of_client, message, write, connect, tokens, control_plane
):
    authority = Authority("weak", **of_authority)
    certificate, key = authority.issue("carol", **of_client)
    path = write(presenting((certificate + authority.pem, key), tokens["alice"]))
    assert kubectl_user_info(control_plane.kubectl, path)
    with pytest.raises(SettingError, match=f"{message}; use an RSA key of at least 2048 bits"):
        connect(path)


def test_a_weak_client_certificate_for_a_probe(write, authority, tmp_path):
    file = tmp_path / "weak.pem"
    file.write_text("".join(authority.issue("carol", **WEAK)))
    with pytest.raises(SettingError, match="the client key is too weak"):
        Identity(kubeconfig=write(), probe="https://127.0.0.1:1", probe_cert=file)


def test_a_server_with_only_old_ciphers(write, connect, authority, tmp_path):
    old = server_context(authority, tmp_path)
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    # Not a SHA-1 cipher, because Debian's Python still offers those.
    old.set_ciphers("ECDHE-ECDSA-CAMELLIA128-SHA256:ECDHE-ECDSA-AES128-CCM8")
    with serving(ConnectProxy, old) as server, pytest.raises(ApiError, match="old ciphers"):
        connect(write(cluster={"server": f"https://127.0.0.1:{server.port}"})).user()


def test_a_server_name_may_end_with_a_dot(write, agreed_user):
    assert agreed_user(write(cluster={"tls-server-name": "kubernetes."})) == "alice"


def test_truststore_keeps_the_server_name_and_the_client_certificate(
    behind, connect, authority, tokens, monkeypatch, tmp_path
):
    """Here truststore asks OpenSSL. In tests/windows it asks the system."""
    monkeypatch.setattr(tls, "ASKS_THE_SYSTEM", True)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.save(tmp_path / "system.pem")))
    pair, user = authority.issue("api.test"), presenting(authority.issue("a"), tokens["alice"])

    client = connect(behind(pair, None, user, "api.test", clients=authority))
    assert client.user() == "alice"
    assert type(client.run(client.cluster.login.current()).tls).__name__ == "SystemContext"
    with pytest.raises(ApiError, match="check tls-server-name"):
        connect(behind(pair, None, user, "other.test")).user()
    with pytest.raises(ApiError, match="check certificate-authority"):
        connect(behind(pair, Authority("other"), user, "api.test")).user()


def test_truststore_errors_that_lack_the_attributes_of_openssl():
    assert "(No certificates)" in describe(ssl.SSLCertVerificationError("No certificates"))
    assert describe(ssl.SSLError("Unknown result")).startswith("TLS failed")
