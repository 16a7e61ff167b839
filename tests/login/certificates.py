"""A certificate authority for the tests."""

import base64
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def embedded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()


class Authority:
    """Like older clusters' CAs, it lacks the extensions that strict X.509 checks ask for."""

    def __init__(self, name: str) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = name
        self.pem = self._sign(name, self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name: str, password: bytes = b"") -> tuple[str, str]:
        """A certificate and its key, for a user or a host."""
        key = ec.generate_private_key(ec.SECP256R1())
        encryption = (
            serialization.BestAvailableEncryption(password)
            if password
            else serialization.NoEncryption()
        )
        key_pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
        )
        hosts = x509.SubjectAlternativeName([x509.DNSName(name)])
        return self._sign(name, key, hosts), key_pem.decode()

    def _sign(self, name: str, key, extension) -> str:
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={self._name}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(extension, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()
