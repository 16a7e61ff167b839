"""A placeholder for your server. It is healthy unless the file /tmp/unhealthy exists."""

import signal
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Health(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        unhealthy = Path("/tmp/unhealthy").exists()
        self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if unhealthy else HTTPStatus.OK)
        self.end_headers()


if __name__ == "__main__":
    # PID 1 ignores a signal unless it has a handler for it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer(("", 8000), Health).serve_forever()
