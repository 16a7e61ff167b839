"""A running Windows program, seen from outside."""

import signal
import subprocess
from pathlib import Path

from tests.support.instance import Instance
from tests.support.waiting import DEFAULT_TIMEOUT, wait_until


class Program(Instance):
    """Its output reaches the files through `cat`: under Wine, Python cannot use a Linux file."""

    def __init__(self, command: list[str], folder: Path, port: int | None) -> None:
        self.command, self.port = command, port
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        self._copiers = []
        for path in (self._stdout, self._stderr):
            with path.open("wb") as file:
                self._copiers.append(subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file))
        with self._copiers[0].stdin as stdout, self._copiers[1].stdin as stderr:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )

    def wait_for_output(self, text: str) -> None:
        wait_until(lambda: self.output, satisfies=lambda output: text in output, what=repr(text))

    def wait_exit(self, timeout: float = DEFAULT_TIMEOUT) -> int:
        for copier in self._copiers:
            copier.wait(timeout)
        return super().wait_exit(timeout)

    def press_ctrl_c(self) -> int:
        """Returns the exit status. Wine turns SIGINT into Ctrl-C, for this one process."""
        self.send_signal(signal.SIGINT)
        return self.wait_exit()
