"""Short descriptions of network failures. aiohttp's own text may contain a URL with a secret."""

import os
import socket
import ssl

import aiohttp

from lease_identity.core.text import printable


def describe(failure: BaseException, *, kubeconfig: bool = True) -> str:
    """If the server's settings come from a `kubeconfig`, also say which of them to check."""
    if isinstance(failure, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {failure.status} {printable(failure.message, 60)}"
    if isinstance(failure, aiohttp.ClientProxyConnectionError):
        return f"cannot reach the proxy: {describe(failure.os_error)}"
    if type(failure).__module__.startswith("aiohttp_socks"):
        return _describe_socks(failure)
    if isinstance(failure, aiohttp.ClientResponseError | aiohttp.http.HttpProcessingError):
        return "the reply is not HTTP; check the server's scheme and port"
    if isinstance(failure, aiohttp.ClientPayloadError):
        return "the connection broke during the reply"
    if isinstance(failure, aiohttp.ClientConnectorCertificateError):
        failure = failure.certificate_error
    elif isinstance(failure, aiohttp.ClientConnectorError):
        failure = failure.os_error
    elif isinstance(failure, aiohttp.ClientOSError) and isinstance(failure.__cause__, OSError):
        failure = failure.__cause__
    if isinstance(failure, ssl.SSLCertVerificationError):
        reason = printable(failure.verify_message.rstrip("."), 200)
        key = "tls-server-name" if "mismatch" in reason else "certificate-authority"
        advice = f"; check {key}" if kubeconfig else ""
        return f"the server's certificate is not trusted ({reason}){advice}"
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
    if type(failure) is OSError:  # Each of the host's addresses failed with a different error.
        return printable(str(failure), 200)
    return f"the request failed ({type(failure).__name__})"


def _describe_socks(failure: BaseException) -> str:
    words = printable(str(failure))
    while failure.__cause__:
        failure = failure.__cause__
    if isinstance(failure, OSError):
        return f"cannot reach the proxy: {describe(failure)}"
    return f"the proxy answered: {words}"
