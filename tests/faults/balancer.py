"""A loopback TCP balancer. Like a real one, it chooses a backend once for each connection."""

import contextlib
import itertools
import socket
import socketserver
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from tests.faults.proxy import Proxy


class Balancer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__((host, port), None)
        self.port = self.server_address[1]
        self.url = f"https://{host}:{self.port}"
        self.chosen: list[Proxy] = []  # One for each connection so far.
        self._turns: Iterator[Proxy] = iter(())

    def __enter__(self) -> "Balancer":
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def take_turns(self, *backends: Proxy) -> None:
        """Round robin, from the next connection on."""
        self._turns = itertools.cycle(backends)

    def finish_request(self, client: socket.socket, _address: object) -> None:
        self.chosen.append(backend := next(self._turns))
        with socket.create_connection(("127.0.0.1", urlsplit(backend.url).port)) as server:
            threading.Thread(target=_copy, args=[server, client], daemon=True).start()
            _copy(client, server)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
