"""Running a `socketserver` for the length of a block."""

import contextlib
import socketserver
import ssl
import threading


@contextlib.contextmanager
def in_background(server: socketserver.TCPServer, tls: ssl.SSLContext | None = None):
    with server:
        server.daemon_threads = True
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        # The poll interval is how long the shutdown takes.
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
