"""The probe's TLS settings, which are reloaded when their files change."""

import ssl
from pathlib import Path

from lease_identity.core.errors import SettingError, hiding_causes
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.tls import TooWeak, make_context


class ProbeTls:
    """Raises `SettingError` if a file cannot be used, at creation and at each `context()`."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._files = _read_files(settings)
        self._context = _make_context(settings, self._files)

    def context(self) -> ssl.SSLContext:
        # Rebuilt only after a change, because loading the system's CAs blocks the event loop.
        if (files := _read_files(self._settings)) != self._files:
            self._context, self._files = _make_context(self._settings, files), files
        return self._context


def _read_files(settings: ProbeSettings) -> dict[str, bytes]:
    paths = {"probe_ca": settings.ca, "probe_cert": settings.cert, "probe_key": settings.key}
    return {setting: _read(setting, path) for setting, path in paths.items() if path}


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SettingError(setting, f"cannot read {path}: {error.strerror}") from None


@hiding_causes()
def _make_context(settings: ProbeSettings, files: dict[str, bytes]) -> ssl.SSLContext:
    # OpenSSL does not say which file is bad, so first try each certificate alone.
    for setting, path in (("probe_ca", settings.ca), ("probe_cert", settings.cert)):
        try:
            if path:
                make_context(files[setting])
        except ApiError:
            raise SettingError(
                setting, f"{path} does not contain a PEM certificate; use a file that does"
            ) from None
    cert = files.get("probe_cert")
    pair = (cert, files.get("probe_key", cert)) if cert else None
    try:
        context = make_context(files.get("probe_ca"), pair, insecure=settings.insecure)
    except TooWeak as failure:
        raise SettingError("probe_cert", str(failure)) from None
    except ApiError:
        key = settings.key or settings.cert
        raise SettingError(
            "probe_key",
            f"{key} does not contain the certificate's key; provide the key as unencrypted PEM",
        ) from None
    context.hostname_checks_common_name = True  # A server's certificate may have no other name.
    context.set_alpn_protocols(["h2" if settings.scheme == "grpcs" else "http/1.1"])
    return context
