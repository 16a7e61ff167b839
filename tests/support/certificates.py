"""A certificate authority for the tests."""

import base64
import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# An apiserver's own certificate is valid from an hour ago, which a clock that is behind refuses.
_AMPLE = timedelta(days=3650)


def embedded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


class Pair(NamedTuple):
    certificate: str
    key: str


class Authority:
    """Like older clusters' CAs, it lacks the extensions that strict X.509 checks ask for."""

    def __init__(self, name: str, *, key=None, extensions=()) -> None:
        self._key = key or ec.generate_private_key(ec.SECP256R1())
        self._subject = f"CN={name}"
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = self._sign(self._subject, self._key, _AMPLE, [constraints, *extensions])

    def save(self, file: Path) -> Path:
        file.write_text(self.pem)
        return file

    def issue(
        self,
        name: str,
        password: bytes = b"",
        *,
        lifetime: timedelta = _AMPLE,
        group: str = "",
        key=None,
        extensions=(),
    ) -> Pair:
        """A certificate and its key, for a user, a host name or an IP address."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        encryption = (
            serialization.BestAvailableEncryption(password)
            if password
            else serialization.NoEncryption()
        )
        key_pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
        )
        subject = f"CN={name},O={group}" if group else f"CN={name}"
        hosts = x509.SubjectAlternativeName([_host(name)])
        return Pair(self._sign(subject, key, lifetime, [hosts, *extensions]), key_pem.decode())

    def _sign(self, subject: str, key, lifetime: timedelta, extensions) -> str:
        now = datetime.now(UTC)
        builder = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(subject))
            .issuer_name(x509.Name.from_rfc4514_string(self._subject))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _AMPLE)
            .not_valid_after(now + lifetime)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        certificate = builder.sign(self._key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
