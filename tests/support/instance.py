"""A running `lease-identity` process, seen from outside."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tests.support.waiting import DEFAULT_TIMEOUT, wait_until

METRIC_PREFIX = "lease_identity_"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LEASE_IN_LOG = re.compile(rf"Lease ([a-z0-9][a-z0-9.-]*-(?:{_UUID}|[a-z2-7]{{26}}))\b")


class Instance:
    def __init__(
        self, command: list[str], env: dict[str, str], folder: Path, port: int | None
    ) -> None:
        self.command = command
        self.port = port
        self._stdout = folder / "stdout"
        self._stderr = folder / "stderr"
        # Files, because a full pipe would block the process.
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )

    def __repr__(self) -> str:
        return f"<Instance pid={self.pid} port={self.port} returncode={self.returncode}>"

    # What it prints

    @property
    def log(self) -> str:
        """Its stderr so far."""
        return self._stderr.read_text(errors="replace")

    @property
    def events(self) -> list[str | None]:
        """The `event` of each line so far. It needs `--log-format json`."""
        return [json.loads(line).get("event") for line in self.log.splitlines()]

    @property
    def output(self) -> str:
        """Its stdout so far."""
        return self._stdout.read_text(errors="replace")

    @property
    def lease_name(self) -> str:
        """The Lease that its start line names. The Lease itself may not exist yet."""
        return self.wait_for_log(_LEASE_IN_LOG)[1]

    def wait_for_log(self, pattern: str | re.Pattern, timeout: float = DEFAULT_TIMEOUT) -> re.Match:
        return self._wait(lambda: re.search(pattern, self.log), timeout, f"{pattern!r} in the log")

    # What it serves

    @property
    def address(self) -> str:
        assert self.port is not None, "this instance does not listen"
        return f"127.0.0.1:{self.port}"

    def get(self, path: str, timeout: float = 10) -> tuple[int, str]:
        """The status and body of a GET. Raises OSError if nothing answers."""
        connection = http.client.HTTPConnection(self.address, timeout=timeout)
        with contextlib.closing(connection):
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metrics(self) -> list[Sample]:
        """One scrape: samples with `name` (in full), `labels` and `value`."""
        return self._scrape("")

    def metric(self, name: str, /, **labels: str) -> float | None:
        """The one series `lease_identity_<name>` that has these labels, or None if it is absent."""
        matches = [
            sample
            for sample in self._scrape(METRIC_PREFIX + name)
            if sample.name == METRIC_PREFIX + name and labels.items() <= sample.labels.items()
        ]
        assert len(matches) <= 1, f"name more labels to choose among {matches}"
        return matches[0].value if matches else None

    def wait_listening(self, timeout: float = DEFAULT_TIMEOUT) -> "Instance":
        return self._wait_for_ok("/livez", timeout)

    def wait_ready(self, timeout: float = DEFAULT_TIMEOUT) -> "Instance":
        return self._wait_for_ok("/readyz", timeout)

    # The process

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def returncode(self) -> int | None:
        """None while it runs."""
        return self.process.poll()

    @property
    def running(self) -> bool:
        return self.returncode is None

    def send_signal(self, number: int) -> None:
        assert self.running, f"it has already exited with status {self.returncode}"
        self.process.send_signal(number)

    def pause(self) -> None:
        self.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.send_signal(signal.SIGCONT)

    def wait_exit(self, timeout: float = DEFAULT_TIMEOUT) -> int:
        return self.process.wait(timeout)

    def terminate(self, timeout: float = DEFAULT_TIMEOUT) -> int:
        """Send SIGTERM, and return the exit status."""
        self.send_signal(signal.SIGTERM)
        return self.wait_exit(timeout)

    def kill(self) -> None:
        """SIGKILL it and what it started, if it still runs, and return when it is gone."""
        if not self.running:
            return
        descendants = psutil.Process(self.pid).children(recursive=True)
        self.process.kill()
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()
        self.process.wait()

    def _scrape(self, prefix: str) -> list[Sample]:
        status, text = self.get("/metrics")
        assert status == 200, text
        if prefix:  # Tests poll, and parsing a whole scrape takes longer than serving it.
            text = "\n".join(line for line in text.splitlines() if line.startswith(prefix))
        families = text_string_to_metric_families(text)
        return [sample for family in families for sample in family.samples]

    def _wait_for_ok(self, path: str, timeout: float) -> "Instance":
        def ask() -> tuple[int | None, str]:
            try:
                return self.get(path)
            except (OSError, http.client.HTTPException) as error:
                return None, repr(error)

        self._wait(ask, timeout, f"200 from {path}", satisfies=lambda reply: reply[0] == 200)
        return self

    def _wait(self, read: Callable, timeout: float, what: str, satisfies: Callable = bool):
        """Like `wait_until`, but gives up as soon as the process has exited."""

        def read_unless_hopeless():
            returncode = self.returncode  # First, so that its last output is read.
            value = read()
            if returncode is not None and not satisfies(value):
                raise AssertionError(f"exited with status {returncode} before {what}:\n{self.log}")
            return value

        return wait_until(read_unless_hopeless, timeout, satisfies=satisfies, what=what)
