"""The probe's TLS settings, which follow their files on disk."""

import ssl
from pathlib import Path

from lease_identity.core.errors import SettingError, hiding_causes
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.tls import make_context


class ProbeTls:
    """Raises `SettingError` for a file that cannot be used, at first and at each `context()`."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._files = _read_files(settings)
        self._context = _make_context(settings, self._files)

    def context(self) -> ssl.SSLContext:
        # Made again only on a change, as loading the system's CAs would stall the event loop.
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
    # OpenSSL has one error for all files, so each certificate is first tried alone.
    for setting, path in (("probe_ca", settings.ca), ("probe_cert", settings.cert)):
        try:
            if path:
                make_context(files[setting])
        except ApiError:
            raise SettingError(setting, f"{path} holds no PEM certificate; give one") from None
    cert = files.get("probe_cert")
    pair = (cert, files.get("probe_key", cert)) if cert else None
    try:
        context = make_context(files.get("probe_ca"), pair, insecure=settings.insecure)
    except ApiError:
        key = settings.key or settings.cert
        raise SettingError(
            "probe_key", f"{key} does not hold the certificate's key; give it as unencrypted PEM"
        ) from None
    context.hostname_checks_common_name = True  # A server's own certificate may have no other name.
    context.set_alpn_protocols(["h2" if settings.scheme == "grpcs" else "http/1.1"])
    return context
