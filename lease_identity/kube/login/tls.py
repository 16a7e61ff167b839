"""Builds an SSLContext from PEM bytes. It trusts the same authorities as kubectl."""

import errno
import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lease_identity.kube.errors import ApiError

OPEN_FILES = Path("/proc/self/fd")
# OpenSSL does not see macOS's keychain, or the CAs that Windows fetches at their first use.
ASKS_THE_SYSTEM = sys.platform in ("darwin", "win32")

_CERTIFICATE = re.compile(rb"-----BEGIN ([A-Z0-9 ]*CERTIFICATE)-----[\w+/=\s]+-----END \1-----")
_STRONGER_KEY = "use an RSA key of at least 2048 bits, or an ECDSA key"
_TOO_WEAK = {
    "EE_KEY_TOO_SMALL": f"the client key is too weak; {_STRONGER_KEY}",
    "CA_KEY_TOO_SMALL": f"a CA in the client certificate's chain is too weak; {_STRONGER_KEY}",
    "CA_MD_TOO_WEAK": "the client certificate's signature is too weak; sign it with SHA-256",
}


class TooWeak(ApiError):
    """OpenSSL refuses to present a client certificate that is otherwise valid."""


class _Context(ssl.SSLContext):
    """Applies tls-server-name itself, because aiohttp-socks drops a request's server_hostname."""

    server_name = ""

    def __new__(cls, *args: Any) -> "_Context":
        """gevent may replace `ssl.SSLContext` after our import. The old setters then never end."""
        if not issubclass(cls, ssl.SSLContext):
            cls = type(cls.__name__, (cls, ssl.SSLContext), {})
        return super().__new__(cls, *args)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """aiohttp verifies nothing if it is given a context from before that replacement."""
        return ssl.SSLContext

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        if self.server_name:
            kwargs["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **kwargs)


def _system_context() -> _Context:
    import truststore

    class SystemContext(_Context, truststore.SSLContext):  # type: ignore[misc]
        pass

    context = SystemContext(ssl.PROTOCOL_TLS_CLIENT)
    if os.environ.get("SSL_CERT_FILE"):
        context.set_default_verify_paths()
    return context


def make_context(
    authority: bytes | None,
    pair: tuple[bytes, bytes] | None = None,
    *,
    insecure: bool = False,
    server_name: str = "",
) -> ssl.SSLContext:
    """Without an authority, trust the system's CAs. `pair` is a client certificate and its key."""
    asks_the_system = ASKS_THE_SYSTEM and authority is None and not insecure
    # Not create_default_context: from Python 3.13 its strict flag refuses older cluster CAs.
    context = _system_context() if asks_the_system else _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name.removesuffix(".")
    # Go trusts any certificate that it is given, root or not, and ignores the common name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority is not None:
        _trust(context, authority)
    elif not asks_the_system:
        context.load_default_certs()
    if pair:
        _present(context, *pair)
    return context


def _trust(context: ssl.SSLContext, authority: bytes) -> None:
    # Load them one by one, because Go skips the comments and damaged entries of a bundle.
    for certificate in _CERTIFICATE.finditer(authority):
        with suppress(OSError), _as_file(certificate[0] + b"\n") as file:
            context.load_verify_locations(file)
    if not context.cert_store_stats()["x509"]:
        raise ApiError(
            "the certificate authority does not contain a PEM certificate; "
            "copy the whole value again"
        )


def _present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    if b"ENCRYPTED PRIVATE KEY-" in key or b"4,ENCRYPTED" in key:
        raise ApiError("the client key is encrypted; decrypt it with `openssl pkey`")
    if certificate.count(b"-----BEGIN") != certificate.count(b"-----END"):
        raise ApiError("the client certificate is incomplete; copy the whole value again")
    try:
        with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
            # Without a password, OpenSSL may ask for one on the terminal.
            context.load_cert_chain(certificate_file, key_file, password="")
    except ssl.SSLError as failure:
        if failure.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise ApiError(
                "the client key does not match the certificate; use a matching pair"
            ) from None
        if failure.reason in _TOO_WEAK:
            raise TooWeak(_TOO_WEAK[failure.reason]) from None
        reason = (failure.reason or "not PEM").lower().replace("_", " ")
        raise ApiError(f"the client certificate or key is unusable ({reason})") from None
    except OSError as failure:
        if failure.errno == errno.ESPIPE:  # Comes from reading a pipe, and hides the real reason.
            raise ApiError(
                "the client key does not match the certificate, or is unusable"
            ) from None
        raise ApiError(f"cannot load the client key: {failure.strerror}") from None


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from files, and a pod may have nowhere to write one."""
    if sys.platform == "win32" or not OPEN_FILES.is_dir():
        with tempfile.TemporaryDirectory() as private:
            Path(private, "pem").write_bytes(content)
            yield str(Path(private, "pem"))
    elif hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"{OPEN_FILES}/{memory.fileno()}"
    else:  # Portable builds of Python, such as conda's, lack memfd_create.
        out, into = os.pipe()
        with os.fdopen(out, "rb"):
            with os.fdopen(into, "wb") as pipe:
                os.set_blocking(into, False)  # Fail instead of hanging if the pipe is full.
                pipe.write(content)
            yield f"{OPEN_FILES}/{out}"
