"""Where a holder finds the server that its Lease follows."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from lease_identity.core.durations import format_duration
from lease_identity.core.errors import SettingError, hiding_causes
from lease_identity.core.listen import Address
from lease_identity.core.settings import Duration, to_seconds

_SCHEMES = ("http", "https", "tcp", "grpc", "grpcs")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:%-]+")
_KUBELET_TIMEOUT = 1.0


@dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    scheme: str
    host: str
    port: int
    path: str  # With its query for HTTP; "/service" or "" for gRPC.
    timeout: float
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False

    @property
    def address(self) -> str:
        return str(Address(self.host, self.port))

    def __str__(self) -> str:
        """The URL without its query, which may hold a secret."""
        return f"{self.scheme}://{self.address}{self.path.partition('?')[0]}"


def probe_settings(
    url: str | None,
    *,
    renew_interval: float,
    timeout: Duration | None = None,
    ca: str | None = None,
    cert: str | None = None,
    key: str | None = None,
    insecure: bool = False,
) -> ProbeSettings | None:
    """Check the probe's settings against each other; None where there is no probe."""
    seconds = None if timeout is None else to_seconds("probe_timeout", timeout)
    tls = {"probe_ca": ca, "probe_cert": cert, "probe_key": key, "probe_insecure": insecure}
    tls_given = [setting for setting, value in tls.items() if value]
    if url is None:
        if tls_given or timeout is not None:
            setting = tls_given[0] if tls_given else "probe_timeout"
            raise SettingError(setting, "there is no probe; give its URL, or omit this")
        return None

    parts, host, port = _split(url)
    if tls_given and parts.scheme not in ("https", "grpcs"):
        raise SettingError(tls_given[0], f"{parts.scheme}:// has no TLS; use https:// or grpcs://")
    if key and not cert:
        raise SettingError("probe_key", "there is no certificate for this key; give that too")
    if ca and insecure:
        raise SettingError("probe_insecure", "the CA would be ignored; give one or the other")
    if seconds is None:
        seconds = min(_KUBELET_TIMEOUT, renew_interval)
    if not 0 < seconds <= renew_interval:
        raise SettingError(
            "probe_timeout",
            f"use more than 0 and at most the renew interval, {format_duration(renew_interval)}",
        )
    return ProbeSettings(
        scheme=parts.scheme,
        host=host,
        port=port,
        path=f"{parts.path}?{parts.query}" if parts.query else parts.path,
        timeout=seconds,
        ca=ca,
        cert=cert,
        key=key,
        insecure=insecure,
    )


@hiding_causes()
def _split(url: str) -> tuple[SplitResult, str, int]:
    # The URL is not quoted back, as it may hold a password.
    form = f"write SCHEME://HOST:PORT[/PATH], where SCHEME is one of {', '.join(_SCHEMES)}"
    try:
        parts = urlsplit(str(url))
        port = _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port
        (parts.hostname or "").encode("idna")  # As the resolver will.
    except ValueError:
        raise SettingError("probe", f"the host or port is unreadable; {form}") from None
    for part, fine in (
        ("scheme", parts.scheme in _SCHEMES),
        ("host", _HOST.fullmatch(parts.hostname or "")),
        ("port", port),
    ):
        if not fine:
            raise SettingError("probe", f"the {part} is missing or wrong; {form}")
    if parts.username is not None:
        raise SettingError("probe", f"a probe sends no user or password; {form}")
    if parts.scheme == "tcp" and (parts.path.strip("/") or parts.query):
        raise SettingError("probe", "a TCP probe has no path; write tcp://HOST:PORT")
    if parts.scheme.startswith("grpc") and parts.query:
        raise SettingError("probe", "a gRPC probe has no query; write grpc://HOST:PORT[/SERVICE]")
    assert parts.hostname
    assert port
    return parts, parts.hostname, port
