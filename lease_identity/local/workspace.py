"""A private folder, ports and child processes, which are all removed when this process ends."""

import contextlib
import http.client
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lease_identity.local.errors import ControlPlaneError

_JANITOR = Path(__file__).with_name("janitor.py")

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, where any outgoing connection could take a stopped server's port.
_CANDIDATES = range(12000, 30000)
_ATTEMPTS = 200


class Workspace:
    def __init__(self) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._ports: list[ReservedPort] = []
        # Its own process group keeps it alive after a signal to ours (Ctrl-C, a CI timeout).
        self._janitor = subprocess.Popen(
            [sys.executable, "-I", "-S", _JANITOR, str(os.getpid()), tempfile.gettempdir()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        try:
            assert self._janitor.stdout is not None
            greeting = self._janitor.stdout.readline()
            if not greeting:
                raise ControlPlaneError(f"cannot create a folder in {tempfile.gettempdir()}")
            group, folder = json.loads(greeting)
        except BaseException:
            self.close()
            raise
        self._group: int = group
        self.folder = Path(folder)

    def reserve_port(self) -> int:
        self._ports.append(ReservedPort())
        return self._ports[-1].number

    def spawn(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        with log.open("wb") as output:
            try:
                child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    # It joins the group before it runs, so the janitor can always kill it.
                    process_group=self._group,
                )
            except OSError as error:
                raise ControlPlaneError(f"cannot run {command[0]}: {error.strerror}") from error
        self._children.append(child)
        return child

    def close(self) -> None:
        self._janitor.communicate(b"done\n")
        for child in self._children:
            child.kill()
            child.wait()
        for port in self._ports:
            port.release()


class ReservedPort:
    """A free TCP port. We bind the same UDP port, so that no other process can reserve it."""

    def __init__(self) -> None:
        # Test suites seed the shared generator, and would all choose the same ports.
        for number in random.SystemRandom().sample(_CANDIDATES, _ATTEMPTS):
            twin = socket.socket(type=socket.SOCK_DGRAM)
            try:
                twin.bind((LOOPBACK, number))
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, number))
            except OSError as error:
                twin.close()
                refusal = error
            else:
                self.number = number
                self._twin = twin
                return
        raise ControlPlaneError(f"found no free port on {LOOPBACK}: {refusal}")

    def release(self) -> None:
        self._twin.close()


def ask(port: int, method: str, path: str, body: str | None = None) -> str:
    """The answer of a child that speaks plain HTTP. It is empty if there is none."""
    try:
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=2)) as child:
            child.request(method, path, body)
            return child.getresponse().read().decode(errors="replace")
    except (OSError, http.client.HTTPException):
        return ""
