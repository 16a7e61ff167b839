"""The oidc auth-provider. A ServiceAccount's token is used as the ID token: both are JWTs."""

import base64

import pytest

from lease_identity.kube.errors import ApiError
from tests.kube.servers import OidcIssuer, server_context, serving
from tests.support.api import kubeconfig_token
from tests.support.certificates import embedded

USER = "system:serviceaccount:default:oidc"


def unsigned_token(expiry: int) -> str:
    claims = base64.urlsafe_b64encode(b'{"exp":%d}' % expiry).decode().rstrip("=")
    return f"e30.{claims}.c2ln"


@pytest.fixture(scope="module")
def id_token(control_plane):
    return kubeconfig_token(control_plane.kubeconfig_for_service_account("default", "oidc"))


@pytest.fixture
def issuer(authority, id_token, tmp_path):
    grants = {"first": {"access_token": "-", "id_token": id_token, "refresh_token": "second"}}
    with serving(OidcIssuer, server_context(authority, tmp_path), grants=grants) as server:
        yield server


@pytest.fixture
def write_oidc(write, issuer, authority):
    def write_oidc(token, refresh_token="first", trusted=True):
        config = {
            "idp-issuer-url": f"https://localhost:{issuer.port}",
            "client-id": "kubernetes",
            "id-token": token,
            "refresh-token": refresh_token,
            "idp-certificate-authority-data": embedded(authority.pem) if trusted else "",
        }
        return write({"auth-provider": {"name": "oidc", "config": config}})

    return write_oidc


def test_a_valid_token_needs_no_issuer(write_oidc, id_token, issuer, agreed_user):
    assert agreed_user(write_oidc(id_token)) == USER
    assert not issuer.seen


@pytest.mark.parametrize("expiry", [1, 2**33], ids=["expired", "refused"])
def test_new_tokens_are_saved_for_kubectl(expiry, write_oidc, id_token, issuer, agreed_user):
    old = unsigned_token(expiry)
    path = write_oidc(old)
    path.write_text(before := f"# mine, déjà\n{path.read_text()}")
    path.chmod(0o640)
    assert agreed_user(path) == USER
    assert issuer.seen == ["first"]
    assert path.read_text() == before.replace(old, f'"{id_token}"').replace("first", '"second"')
    assert path.stat().st_mode & 0o777 == 0o640


def test_tokens_that_kubectl_saved_are_used(write_oidc, id_token, issuer, connect):
    client = connect(write_oidc(unsigned_token(1), "used-up"))
    write_oidc(id_token)
    assert client.user() == USER
    assert not issuer.seen


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"refresh_token": "used-up"}, "got status 400 from the issuer; log in again"),
        ({"refresh_token": ""}, "no valid id-token and no refresh-token"),
        ({"trusted": False}, "cannot reach the issuer: the server's certificate is not trusted"),
    ],
)
def test_failures(options, cause, write_oidc, connect):
    with pytest.raises(ApiError, match=cause) as caught:
        connect(write_oidc(unsigned_token(1), **options)).user()
    assert caught.value.status is None
