"""Leases whose state does not change during a test, and a terminal to run commands on."""

import contextlib
import os
import pty
import re
import select
import subprocess
import termios

from tests.support.command import command_line, environment
from tests.support.waiting import wait_until

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_HOME = "\x1b[H"


def add_member(api, name: str, hostname: str = "node", *, age: float = 0, **fields) -> dict:
    """Live for its first 40 minutes, stale until the hour, and then expired."""
    annotations = {"lease-identity/hostname": hostname, "lease-identity/renew-interval": "10m"}
    return api.create_lease(name, age=age, annotations=annotations, **fields)


def words(text: str) -> list[list[str]]:
    return [line.split() for line in text.splitlines()]


class Terminal:
    def __init__(self, process: subprocess.Popen, controller: int) -> None:
        self.process = process
        self._controller = controller
        self._received = b""

    @property
    def raw(self) -> str:
        with contextlib.suppress(OSError):  # On Linux, this means the end of the output.
            while select.select([self._controller], [], [], 0)[0] and (
                chunk := os.read(self._controller, 65536)
            ):
                self._received += chunk
        return self._received.decode(errors="replace").replace("\r\n", "\n")

    @property
    def text(self) -> str:
        return _ESCAPE.sub("", self.raw)

    @property
    def frame(self) -> str:
        """The last whole picture that a full-screen command drew."""
        pictures = self.raw.split(_HOME)[1:-1]
        return _ESCAPE.sub("", pictures[-1]) if pictures else ""

    def wait_for_frame(self, text: str) -> str:
        return wait_until(lambda: self.frame, satisfies=lambda frame: text in frame, what=text)

    def wait_exit(self) -> int:
        return self.wait_for(self.process)

    def wait_for(self, process: subprocess.Popen) -> int:
        """Keep reading while waiting. Otherwise a full terminal would block the command."""
        wait_until(lambda: self.raw is not None and process.poll() is not None, what="an exit")
        return process.returncode


@contextlib.contextmanager
def on_terminal(home, *arguments, size=(24, 120), env=None, **flags):
    controller, device = pty.openpty()
    termios.tcsetwinsize(device, size)
    variables = environment(home, {"TERM": "xterm", "LINES": None, **(env or {})})
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    process = subprocess.Popen(command_line(arguments, flags), env=variables, **streams)
    os.close(device)
    try:
        yield Terminal(process, controller)
    finally:
        process.kill()
        process.wait()
        os.close(controller)
