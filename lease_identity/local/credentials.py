"""Keys, tokens and kubeconfigs, made without a cryptography library."""

import base64
import csv
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

ADMIN = "admin"
_CONTEXT = "lease-identity-local"

# SEC1 ECPrivateKey in DER: version 1, the 32-byte key, the curve P-256. Go derives the public part.
_DER_BEFORE_KEY = bytes.fromhex("3031 020101 0420")
_DER_AFTER_KEY = bytes.fromhex("a00a 0608 2a8648ce3d030107")
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class Credentials:
    """What all apiservers of one control plane share, so that a client can use any of them."""

    def __init__(self, folder: Path, users: Mapping[str, Sequence[str]]) -> None:
        groups_by_user = {**users, ADMIN: ["system:masters"]}
        self.tokens = {user: secrets.token_hex(24) for user in groups_by_user}
        self.token_file = folder / "tokens.csv"
        with self.token_file.open("w", newline="", encoding="utf-8") as file:
            for user, groups in groups_by_user.items():
                group_column = [",".join(groups)] if groups else []
                csv.writer(file).writerow([self.tokens[user], user, user, *group_column])

        self.signing_key_file = folder / "service-account.key"
        self.signing_key_file.write_text(_new_signing_key())

        # The first apiserver writes its certificate here, followed by the CA that it generated.
        self.certificate_file = folder / "certificates" / "apiserver.crt"

    def write_kubeconfig(self, path: Path, url: str, token: str) -> Path:
        authority = base64.b64encode(self.certificate_file.read_bytes()).decode()
        cluster = {"server": url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": _CONTEXT,
            "clusters": [{"name": _CONTEXT, "cluster": cluster}],
            "users": [{"name": _CONTEXT, "user": {"token": token}}],
            "contexts": [{"name": _CONTEXT, "context": {"cluster": _CONTEXT, "user": _CONTEXT}}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config, sort_keys=False))
        return path


def _new_signing_key() -> str:
    key = (1 + secrets.randbelow(_P256_ORDER - 1)).to_bytes(32)
    body = base64.encodebytes(_DER_BEFORE_KEY + key + _DER_AFTER_KEY).decode()
    return f"-----BEGIN EC PRIVATE KEY-----\n{body}-----END EC PRIVATE KEY-----\n"
