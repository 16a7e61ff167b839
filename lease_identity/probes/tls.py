"""The probe's TLS settings, which follow their files on disk."""

import ssl
from pathlib import Path

from lease_identity.core.errors import SettingError
from lease_identity.core.probe_settings import ProbeSettings


class ProbeTls:
    """Raises `SettingError` for a file that cannot be used, at first and at each `context()`."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._files = _read_files(settings)
        self._context = _make_context(settings)

    def context(self) -> ssl.SSLContext:
        # Made again only on a change, as loading the system's CAs would stall the event loop.
        if (files := _read_files(self._settings)) != self._files:
            self._context, self._files = _make_context(self._settings), files
        return self._context


def _read_files(settings: ProbeSettings) -> list[bytes]:
    paths = {"probe_ca": settings.ca, "probe_cert": settings.cert, "probe_key": settings.key}
    return [_read(setting, path) for setting, path in paths.items() if path]


def _read(setting: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SettingError(setting, f"cannot read {path}: {error.strerror}") from None


def _make_context(settings: ProbeSettings) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 its strict flag refuses older cluster CAs.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The CA need not be a root.
    context.set_alpn_protocols(["h2" if settings.scheme == "grpcs" else "http/1.1"])
    if settings.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif settings.ca:
        _trust(context, "probe_ca", settings.ca)
    else:
        context.load_default_certs()
    if settings.cert:
        _present(context, settings.cert, settings.key or settings.cert)
    return context


def _trust(context: ssl.SSLContext, setting: str, path: str) -> None:
    try:
        context.load_verify_locations(path)
    except OSError:
        raise SettingError(setting, f"{path} holds no PEM certificate; give one") from None


def _present(context: ssl.SSLContext, cert: str, key: str) -> None:
    # OpenSSL has one error for both files, so the certificate is first tried alone.
    _trust(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "probe_cert", cert)
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(cert, key, password="")
    except OSError:
        raise SettingError(
            "probe_key", f"{key} does not hold the certificate's key; give it as unencrypted PEM"
        ) from None
