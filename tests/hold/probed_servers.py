"""Servers to probe, on loopback, and their certificates."""

import contextlib
import socketserver
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from tests.support.certificates import Authority
from tests.support.servers import in_background


class Tls(NamedTuple):
    """A server's certificate and key, and the CA of the clients that it requires, if any."""

    cert: Path
    key: Path
    client_ca: Path | None = None


class Pki:
    def __init__(self, folder: Path, name: str) -> None:
        self._authority = Authority(name)
        self.ca = self._authority.save(folder / f"{name}.ca")

    def issue(self, name: str, password: bytes = b"") -> tuple[Path, Path]:
        paths = self.ca.with_suffix(f".{name}.crt"), self.ca.with_suffix(f".{name}.key")
        for path, pem in zip(paths, self._authority.issue(name, password), strict=True):
            path.write_text(pem)
        return paths


@contextlib.contextmanager
def raw_server(talk: Callable, tls: Tls | None = None) -> Iterator[int]:
    """Calls `talk(socket)` for each connection, and gives the port."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls:
        context.load_cert_chain(tls.cert, tls.key)
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED

    def handle(peer, *_):
        with (
            contextlib.suppress(OSError),
            context.wrap_socket(peer, server_side=True) if tls else peer as connection,
        ):
            talk(connection)

    with in_background(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle)) as server:
        yield server.server_address[1]


def answering(status: int, *headers: str, heard: list[bytes] | None = None) -> Callable:
    def talk(peer):
        request = peer.recv(65536)
        if heard is not None:
            heard.append(request)
        lines = [f"HTTP/1.1 {status} X", "Content-Length: 0", *headers, "", ""]
        peer.sendall("\r\n".join(lines).encode())

    return talk


def hang(peer) -> None:
    while peer.recv(65536):
        pass


@contextlib.contextmanager
def grpc_server(servicer: health.HealthServicer | None, tls: Tls | None = None) -> Iterator[int]:
    server = grpc.server(ThreadPoolExecutor(2))
    if servicer:
        health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    if tls:
        credentials = grpc.ssl_server_credentials(
            [(tls.key.read_bytes(), tls.cert.read_bytes())],
            tls.client_ca and tls.client_ca.read_bytes(),
            require_client_auth=bool(tls.client_ca),
        )
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None).wait()
