"""Runs Prometheus or Alertmanager. They have the same flags and the same readiness check."""

import contextlib
import http.client
import subprocess
from collections.abc import Iterator

from tests.support.ports import free_port
from tests.support.programs import require_program
from tests.support.waiting import wait_until


def get(address: str, path: str) -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


@contextlib.contextmanager
def serving(name: str, *flags: str) -> Iterator[str]:
    """Yields its address when it is ready. `name` is the program, and also its Debian package."""
    program, address = require_program(name, package=name), f"127.0.0.1:{free_port()}"
    command = [program, *flags, f"--web.listen-address={address}", "--log.level=warn"]
    process = subprocess.Popen(command)

    def ready() -> bool:
        assert process.poll() is None, f"{name} has exited: see its stderr"
        try:
            return get(address, "/-/ready")[0] == 200
        except ConnectionError:
            return False

    try:
        wait_until(ready)
        yield address
    finally:
        process.kill()
        process.wait()
