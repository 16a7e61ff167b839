"""The credentials for a request, kept up to date. The `kubernetes` package reads files once."""

import base64
import json
import ssl
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.grants import Grant, GrantCache, Issuer
from lease_identity.kube.login.tls import make_context
from lease_identity.runtime.text import hide_secrets, is_file_content, printable

REREAD_INTERVAL = 1.0
_REMEMBERED = 4  # A reply may quote a token that has just been replaced.

Source = Path | bytes | None
T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Sources:
    """Where the credentials come from."""

    authority: Source = None
    insecure: bool = False
    server_name: str = ""
    certificate: Source = None
    key: Source = None
    token_file: Path | None = None
    authorization: str = ""
    issuer: Issuer | None = None


@dataclass(frozen=True, repr=False)
class Credentials:
    """Equal if the server would see no difference. `tls` is rebuilt only if its input changes."""

    authorization: str
    tls: ssl.SSLContext
    grant: Grant | None = field(default=None, compare=False)


class Login:
    """Safe to share between threads and event loops."""

    def __init__(self, sources: Sources) -> None:
        """Raises ApiError if a file is unusable. On later reads, the last good content is kept."""
        self._sources = sources
        self._grants = GrantCache(sources.issuer) if sources.issuer else None
        self._lock = threading.Lock()
        self._authority, self._pair = self._read_authority(), self._read_pair(None)
        try:
            authorization = self._read_authorization(None)
        except ApiError:
            if not (authorization := sources.authorization):
                raise
        self._credentials = Credentials(authorization, self._make_context())
        self._used = deque([authorization], maxlen=_REMEMBERED)
        self._read_at = time.monotonic()
        self._reread_interval = REREAD_INTERVAL

    @property
    def waiting_for(self) -> str | None:
        """The plugin or login that is running now, which may explain a missed deadline."""
        return self._grants.waiting_for if self._grants else None

    @property
    def authorization(self) -> str:
        """The header as it was last read. This never runs a plugin."""
        return self._credentials.authorization

    def limit_pauses(self, seconds: float) -> None:
        """Set the longest wait before the files are read again, or the issuer is asked again."""
        self._reread_interval = min(self._reread_interval, seconds)
        if self._grants:
            self._grants.longest_pause = min(self._grants.longest_pause, seconds)

    def redact(self, text: str) -> str:
        """Hide our token or password in text from outside, such as a gateway's error message."""
        return hide_secrets(text, (each.partition(" ")[2] for each in self._used.copy()))

    async def current(self) -> Credentials:
        grant = await self._grants.current() if self._grants else None
        outdated = time.monotonic() - self._read_at >= self._reread_interval
        if outdated or grant is not self._credentials.grant:
            return self._reload(grant)
        return self._credentials

    async def patiently(self, read: Callable[[], Awaitable[T]]) -> T:
        """Give a plugin or login its own time limit, for a read that no loop will try again."""
        if not self._grants:
            return await read()
        await self._grants.current()
        waits = self._grants.waits
        try:
            return await read()
        except ApiError as error:
            if error.status is not None or self._grants.waits == waits:
                raise
        # After a 401 or an expiry, the read spent its deadline on waiting for new credentials.
        await self._grants.latest()
        return await read()

    async def after_refusal(self, refused: Credentials) -> Credentials:
        if self._grants and refused.grant:
            return self._reload(await self._grants.replace(refused.grant))
        return self._reload(None)

    def _reload(self, grant: Grant | None) -> Credentials:
        with self._lock:
            self._read_at = time.monotonic()
            authorization, tls = self._credentials.authorization, self._credentials.tls
            authority, pair = self._authority, self._pair
            # Any file may be missing or half-written at this moment.
            with suppress(ApiError):
                authorization = self._read_authorization(grant)
            with suppress(ApiError):
                authority = self._read_authority()
            with suppress(ApiError):
                pair = self._read_pair(grant)
            if (authority, pair) != (self._authority, self._pair):
                self._authority, self._pair = authority, pair
                with suppress(ApiError):
                    tls = self._make_context()
            if authorization not in self._used:
                self._used.append(authorization)
            self._credentials = Credentials(authorization, tls, grant)
            return self._credentials

    def _read_authorization(self, grant: Grant | None) -> str:
        if grant and grant.token:
            return bearer_authorization(grant.token)
        if content := read_source(self._sources.token_file, "the token file"):
            return bearer_authorization(content.decode(errors="replace"))
        return self._sources.authorization

    def _read_authority(self) -> bytes | None:
        return read_source(self._sources.authority, "the certificate authority")

    def _read_pair(self, grant: Grant | None) -> tuple[bytes, bytes] | None:
        certificate = read_source(self._sources.certificate, "the client certificate")
        if certificate and (key := read_source(self._sources.key, "the client key")):
            return certificate, key
        return grant.pair if grant else None

    def _make_context(self) -> ssl.SSLContext:
        insecure, server_name = self._sources.insecure, self._sources.server_name
        return make_context(self._authority, self._pair, insecure=insecure, server_name=server_name)


def read_source(source: Source, what: str) -> bytes | None:
    if not isinstance(source, Path):
        return source
    try:
        content = source.read_bytes()
    except (OSError, ValueError) as failure:
        problem = getattr(failure, "strerror", "not a path")
        if is_file_content(str(source)):
            raise ApiError(f"{what} has content instead of a path; use a file's path") from None
        shown = printable(str(source), 200)
        raise ApiError(f"cannot read {what} {shown} ({problem}); fix the path") from None
    # Windows editors write a BOM, and PowerShell's `>` writes UTF-16.
    content = content.decode(json.detect_encoding(content), "replace").encode()
    if not content.strip():
        raise ApiError(f"{what} {printable(str(source), 200)} is empty; write it again")
    return content


def bearer_authorization(token: str) -> str:
    if not token.strip().isprintable():
        raise ApiError("the token contains a line break or control character; put it on one line")
    return f"Bearer {token.strip()}"


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
