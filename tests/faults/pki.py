"""A certificate authority for the proxy and for client certificates."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# An apiserver's own certificate is valid from an hour ago, which a clock that is behind refuses.
_AMPLE = timedelta(days=3650)
_NAME = x509.Name.from_rfc4514_string("CN=authority")


class Pair(NamedTuple):
    certificate: str
    key: str


class Authority:
    def __init__(self, folder: Path) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "ca.crt"
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.file.write_text(self._sign(_NAME, self._key, _AMPLE, constraints))

    def issue(self, name: str, lifetime: timedelta = _AMPLE, group: str = "tests") -> Pair:
        """Good for a server on loopback, and for the Kubernetes user `name`."""
        key = ec.generate_private_key(ec.SECP256R1())
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        key_text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        subject = x509.Name.from_rfc4514_string(f"CN={name},O={group}")
        return Pair(self._sign(subject, key, lifetime, loopback), key_text.decode())

    def _sign(self, subject: x509.Name, key, lifetime: timedelta, extension) -> str:
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder(
                issuer_name=_NAME,
                subject_name=subject,
                public_key=key.public_key(),
                serial_number=x509.random_serial_number(),
                not_valid_before=now - _AMPLE,
                not_valid_after=now + lifetime,
            )
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()
