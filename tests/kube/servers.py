"""Servers that an apiserver may be used with, on loopback: proxies, and an OIDC issuer."""

import base64
import json
import select
import socket
import socketserver
import ssl
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from tests.support.servers import in_background


@contextmanager
def serving(handler, tls: ssl.SSLContext | None = None, **state):
    """`state` becomes attributes of the server. `seen` lists what its clients asked for."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    vars(server).update(state, seen=[], port=server.server_address[1], losing=False)
    with in_background(server, tls):
        yield server


def server_context(authority, folder) -> ssl.SSLContext:
    file = folder / "localhost.pem"
    file.write_text("".join(authority.issue("localhost")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def _relay(client, server) -> None:
    """Whatever host was asked for, connect to the loopback port `target`."""
    with socket.create_connection(("127.0.0.1", server.target)) as upstream, suppress(OSError):
        while True:
            for source in select.select([client, upstream], [], [])[0]:
                data = source.recv(65536)
                if not data or (server.losing and source is upstream):
                    server.losing = False
                    return
                (upstream if source is client else client).sendall(data)


class ConnectProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "")[6:]).decode()
        self.server.seen.append((self.path, login))
        self.send_response(407 if "wrong" in login else 200)
        self.end_headers()
        if "wrong" not in login:
            _relay(self.connection, self.server)


class SocksProxy(socketserver.StreamRequestHandler):
    """Requires a password, and a host by name."""

    def handle(self) -> None:
        self._field(skip=1)
        self.wfile.write(b"\5\2")
        login = f"{self._field(skip=1)}:{self._field()}"
        self.wfile.write(b"\1\1" if "wrong" in login else b"\1\0")
        if "wrong" not in login:
            host, port = self._field(skip=4), int.from_bytes(self.rfile.read(2))
            self.server.seen.append((f"{host}:{port}", login))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            _relay(self.connection, self.server)

    def _field(self, skip: int = 0) -> str:
        return self.rfile.read(self.rfile.read(skip + 1)[-1]).decode()


class OidcIssuer(BaseHTTPRequestHandler):
    """Each key of `grants` is a refresh token that works once."""

    def do_GET(self) -> None:
        self._reply(200, {"token_endpoint": f"https://localhost:{self.server.port}/token"})

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.seen.append(form["refresh_token"])
        grant = self.server.grants.pop(form["refresh_token"], None)
        self._reply(200 if grant else 400, grant or {"error": "invalid_grant"})

    def _reply(self, status: int, body: dict) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
