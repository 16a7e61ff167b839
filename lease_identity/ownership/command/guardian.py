"""The parent of a command. It ends the command and all its children when their time is over.

It is a process of its own, because `exec` may be killed or frozen while the command runs. It
imports only a few standard modules, so that it starts fast and stays small.

    guardian.py SOCKET CLOCK KILL_AFTER STOP_AT COMMAND...

`exec` sends the lines `stop_at MOMENT` and `signal NUMBER`. The guardian says `started PID`, and
`stopped` if the command's time was over. When nothing runs any more, it exits with its status.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

NOT_EXECUTABLE, NOT_FOUND, KILLED_BY = 126, 127, 128  # As a shell reports them.

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LONGEST_SLEEP = 0.5  # A timer does not count the time in which the machine was suspended.
_POLL_SECONDS = 0.01


def exit_status(returncode: int) -> int:
    return returncode if returncode >= 0 else KILLED_BY - returncode


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def _descendants() -> Iterator[tuple[int, int]]:
    """Each with its process group. Only Linux shows them."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            _, parent, group, *_ = file.read().rpartition(b")")[2].split()
            children.setdefault(int(parent), []).append((int(name), int(group)))
    parents = [os.getpid()]
    while parents:
        for child in children.pop(parents.pop(), ()):
            parents.append(child[0])
            yield child


class Guardian:
    def __init__(self, channel: int, clock: int, kill_after: float, stop_at: float) -> None:
        self._channel, self._clock = channel, clock
        self._kill_after, self._stop_at = kill_after, stop_at
        self._unread = b""
        self._status: int | None = None
        self._kill_at: float | None = None
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        os.set_inheritable(channel, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # systemd and `pkill` signal every process. Then `exec` gets it too, and passes it on.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # A child that detaches itself stays ours.

    def run(self, command: list[str]) -> int:
        if self._now() >= self._stop_at:
            self._say("stopped")
            return 0
        try:
            process = subprocess.Popen(
                command,
                close_fds=False,
                start_new_session=True,  # It can still read a terminal, and gets Ctrl-C only once.
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # We have no threads.
            )
        except OSError as error:
            sys.stderr.write(f"error: cannot run {command[0]!a}: {error.strerror}\n")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        self._pid = process.pid
        self._say(f"started {self._pid}")
        while self._reap():
            now = self._now()
            if self._kill_at is None and (self._status is not None or now >= self._stop_at):
                if self._status is None:
                    self._say("stopped")
                self._kill_at = min(now, self._stop_at) + self._kill_after
                self._signal_all(signal.SIGTERM)
            if self._kill_at is not None and now >= self._kill_at:
                self._signal_all(signal.SIGKILL)  # Again and again, because they may still fork.
            self._listen(self._stop_at - now if self._kill_at is None else _POLL_SECONDS)
        return self._status or 0

    def _reap(self) -> bool:
        """Return whether anything still runs."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._status = exit_status(os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return sys.platform != "linux" and self._send(-self._pid, 0)  # Orphans are not ours.
        return True

    def _listen(self, seconds: float) -> None:
        sources = [each for each in (self._woken, self._channel) if each >= 0]
        ready, _, _ = select.select(sources, [], [], min(max(seconds, 0), _LONGEST_SLEEP))
        if self._woken in ready:
            os.read(self._woken, 4096)
        if self._channel not in ready:
            return
        try:
            received = os.read(self._channel, 65536)
        except ConnectionError:
            received = b""
        if not received:  # `exec` was killed.
            self._channel, self._kill_at = -1, self._now()
        *lines, self._unread = (self._unread + received).split(b"\n")
        for order, value in map(bytes.split, lines):
            if order == b"stop_at":
                self._stop_at = float(value)
            elif self._status is None:
                self._pass_on(int(value))

    def _pass_on(self, number: int) -> None:
        """A terminal signals a whole group. The kubelet and `kill` signal only the command."""
        is_for_group = number in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
        if not (is_for_group and self._send(-self._pid, number)):
            self._send(self._pid, number)

    def _signal_all(self, number: int) -> None:
        detached = [pid for pid, group in _descendants() if group != self._pid]
        for pid in (-self._pid, *detached):
            self._send(pid, number)

    def _send(self, pid: int, number: int) -> bool:
        try:
            os.kill(pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self._channel, f"{line}\n".encode())

    def _now(self) -> float:
        return time.clock_gettime(self._clock)


if __name__ == "__main__":
    _, channel, clock, kill_after, stop_at, *command = sys.argv
    sys.exit(Guardian(int(channel), int(clock), float(kill_after), float(stop_at)).run(command))
