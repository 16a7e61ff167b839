"""The settings of the probe: which server to check, and how."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from lease_identity.core.durations import format_duration
from lease_identity.core.errors import SettingError, hiding_causes
from lease_identity.core.listen import Address
from lease_identity.core.settings import Duration, check_whole_number, to_seconds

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
    failures: int | None = None  # This many in a row make the member stale at once.

    @property
    def address(self) -> str:
        return str(Address(self.host, self.port))

    def __str__(self) -> str:
        """The URL without its query, which may contain a secret."""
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
    failures: int | None = None,
) -> ProbeSettings | None:
    """Validate the probe's settings. Return None if there is no probe."""
    seconds = None if timeout is None else to_seconds("probe_timeout", timeout)
    tls = {"probe_ca": ca, "probe_cert": cert, "probe_key": key, "probe_insecure": insecure}
    tls_given = [setting for setting, value in tls.items() if value]
    if url is None:
        others = {"probe_timeout": timeout, "probe_failures": failures}
        if given := tls_given + [name for name, value in others.items() if value is not None]:
            raise SettingError(
                given[0], "there is no probe; set the probe's URL, or remove this setting"
            )
        return None

    if failures is not None:
        check_whole_number("probe_failures", failures, 1)
    parts, host, port = _split(url)
    if tls_given and parts.scheme not in ("https", "grpcs"):
        raise SettingError(
            tls_given[0], f"{parts.scheme}:// does not use TLS; use https:// or grpcs://"
        )
    if key and not cert:
        raise SettingError(
            "probe_key", "there is no certificate for this key; set the probe's certificate too"
        )
    if ca and insecure:
        raise SettingError(
            "probe_insecure", "the probe's CA would be ignored; remove the CA or this setting"
        )
    if seconds is None:
        seconds = min(_KUBELET_TIMEOUT, renew_interval)
    if not 0 < seconds <= renew_interval:
        raise SettingError(
            "probe_timeout",
            "it must be more than 0, and at most the renew interval "
            f"({format_duration(renew_interval)})",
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
        failures=failures,
    )


@hiding_causes()
def _split(url: str) -> tuple[SplitResult, str, int]:
    # Errors do not include the URL, because it may contain a password.
    form = f"use SCHEME://HOST:PORT[/PATH], where SCHEME is one of {', '.join(_SCHEMES)}"
    try:
        parts = urlsplit(str(url))
        port = _DEFAULT_PORTS.get(parts.scheme) if parts.port is None else parts.port
        (parts.hostname or "").encode("idna")  # The resolver will do the same.
    except ValueError:
        raise SettingError("probe", f"the host or port is not valid; {form}") from None
    for part, fine in (
        ("scheme", parts.scheme in _SCHEMES),
        ("host", _HOST.fullmatch(parts.hostname or "")),
        ("port", port),
    ):
        if not fine:
            raise SettingError("probe", f"the {part} is missing or not valid; {form}")
    if parts.username is not None:
        raise SettingError("probe", f"a probe cannot send a user or password; {form}")
    if parts.scheme == "tcp" and (parts.path.strip("/") or parts.query):
        raise SettingError("probe", "a TCP probe cannot have a path; use tcp://HOST:PORT")
    if parts.scheme.startswith("grpc") and parts.query:
        raise SettingError(
            "probe", "a gRPC probe cannot have a query; use grpc://HOST:PORT[/SERVICE]"
        )
    assert parts.hostname
    assert port
    return parts, parts.hostname, port
