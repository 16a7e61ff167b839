"""A network failure in a few words. aiohttp's own text may quote a proxy's password."""

import os
import socket
import ssl

import aiohttp

from lease_identity.core.text import printable


def describe(failure: BaseException) -> str:
    if isinstance(failure, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {failure.status} {printable(failure.message, 60)}"
    if isinstance(failure, aiohttp.ClientProxyConnectionError):
        return f"cannot reach the proxy: {describe(failure.os_error)}"
    if isinstance(failure, aiohttp.ClientConnectorCertificateError):
        return describe(failure.certificate_error)
    if isinstance(failure, aiohttp.ClientConnectorError):
        return describe(failure.os_error)
    if isinstance(failure, aiohttp.ClientResponseError):
        return "the reply is not HTTP; check the server's scheme and port"
    if isinstance(failure, aiohttp.ClientOSError) and isinstance(failure.__cause__, OSError):
        return describe(failure.__cause__)
    if isinstance(failure, ssl.SSLCertVerificationError):
        reason = printable(failure.verify_message.rstrip("."), 200)
        mend = "tls-server-name" if "mismatch" in reason else "certificate-authority"
        return f"the server's certificate is not trusted ({reason}); check {mend}"
    if isinstance(failure, ssl.SSLError):
        return f"TLS failed: {(failure.reason or 'closed early').lower().replace('_', ' ')}"
    if isinstance(failure, socket.gaierror):
        return f"cannot resolve the host name: {str(failure.strerror).lower()}"
    if isinstance(failure, OSError) and failure.errno:
        return os.strerror(failure.errno).lower()
    if isinstance(failure, TimeoutError):
        return "timed out"
    if isinstance(failure, aiohttp.ClientConnectionError | ConnectionError):
        return "the connection was closed before a reply came"
    if type(failure) is OSError:  # Each of a host's addresses failed, in its own way.
        return printable(str(failure), 200)
    return f"the request failed ({type(failure).__name__})"
