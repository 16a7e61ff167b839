"""Downloads one file over HTTP. It blocks, so Ctrl-C stops it and it works in an event loop."""

import http.client
import ssl
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from urllib.parse import urlsplit

from lease_identity.local.errors import OTHER_WAY, ControlPlaneError

SILENCE_SECONDS = 30.0
_PIECE_BYTES = 2**18


def is_plain_url(url: str) -> bool:
    """Whether it is an HTTP URL with no login. urllib would take a login for part of the host."""
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_address and parts.username is None


def shown(url: str) -> str:
    """The URL without its query, which may hold a token."""
    return url.partition("?")[0]


def fetch(url: str) -> Iterator[tuple[bytes, int | None]]:
    """Yield each piece of the file, and the file's size if the server tells it."""
    # A new opener, because the program may have installed its own as the default.
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_trust()))
    try:
        with opener.open(url, timeout=SILENCE_SECONDS) as reply:
            size = reply.length
            while piece := reply.read1(_PIECE_BYTES):
                yield piece, size
            if reply.length:  # Reading in pieces does not raise this by itself.
                raise http.client.IncompleteRead(b"")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ControlPlaneError(
            f"cannot download {shown(url)} ({_cause(error)}): "
            f"check the network and try again, set ENVTEST_INDEX_URL to a mirror, {OTHER_WAY}"
        ) from None


def _trust() -> ssl.SSLContext:
    if sys.platform == "darwin":  # Python from python.org has no certificates of its own there.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()


def _cause(error: BaseException | str) -> str:
    match error:
        case urllib.error.HTTPError():
            error.close()
            return f"the server answered {error.code}"
        case urllib.error.URLError():
            return _cause(error.reason)
        case TimeoutError():
            return f"no answer for {SILENCE_SECONDS:g}s"
        case http.client.IncompleteRead():
            return "the connection ended before the file was complete"
        case OSError():
            return error.strerror or str(error)
        case ValueError() | http.client.InvalidURL():  # Their text may quote a proxy's password.
            return "this URL, or the proxy's URL, is not valid"
        case http.client.HTTPException():
            return "the answer is not valid HTTP"
        case _:
            return str(error)
