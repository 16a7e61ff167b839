"""The parent of a command. It ends the command and all its children when their time is over.

It is a process of its own, because `exec` may be killed or frozen while the command runs. It
imports only a few standard modules, so that it starts fast and stays small.

    guardian.py SOCKET CLOCK KILL_AFTER STOP_AT COMMAND...

`exec` sends the lines `stop_at MOMENT` and `signal NUMBER`. The guardian says `started PID` or
`failed ERRNO`, and `stopped MOMENT` if the command's time was over. Its last line is
`ended STATUS`, when nothing runs any more.
"""

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import time
from collections import namedtuple
from collections.abc import Iterator

NOT_EXECUTABLE, NOT_FOUND, KILLED_BY = 126, 127, 128  # As a shell reports them.

# After one of these, the command is not started again.
STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
SIGNALS = (*STOPS, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH)

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LONGEST_SLEEP = 0.5  # A timer does not count the time in which the machine was suspended.
_POLL_SECONDS = 0.01

# `born` is in clock ticks since the machine started. Importing `typing` would delay each handover.
Process = namedtuple("Process", "pid parent group born is_zombie")


def exit_status(returncode: int) -> int:
    return returncode if returncode >= 0 else KILLED_BY - returncode


def given_environment() -> dict[bytes, bytes]:
    """As this process got it. Python adds LC_CTYPE in the C locale, and we add some for gRPC."""
    try:
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            entries = [each.partition(b"=") for each in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in reversed(entries) if name and equals}


def adopt_orphans() -> None:
    """A child that detaches itself stays ours."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def processes() -> Iterator[Process]:
    """Only Linux shows them. The /proc of another PID namespace has other numbers."""
    names = []
    with contextlib.suppress(OSError):
        if os.readlink("/proc/self") == str(os.getpid()):  # noqa: PTH115
            names = os.listdir("/proc")  # noqa: PTH208
    for name in filter(str.isdecimal, names):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            state, parent, group, *rest = file.read().rpartition(b")")[2].split()
            yield Process(int(name), int(parent), int(group), int(rest[16]), state == b"Z")


def _descendants() -> Iterator[Process]:
    children: dict[int, list[Process]] = {}
    for each in processes():
        children.setdefault(each.parent, []).append(each)
    parents = [os.getpid()]
    while parents:
        for child in children.pop(parents.pop(), ()):
            parents.append(child.pid)
            yield child


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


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
        self._selector = selectors.DefaultSelector()
        for source in (self._woken, channel):
            self._selector.register(source, selectors.EVENT_READ)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # systemd and `pkill` signal every process. Then `exec` gets it too, and passes it on.
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: None)
        adopt_orphans()

    def run(self, command: list[str]) -> None:
        self._say(f"ended {self._run(command)}")

    def _run(self, command: list[str]) -> int:
        if (now := self._now()) >= self._stop_at:
            self._say(f"stopped {now}")
            return KILLED_BY + signal.SIGTERM
        try:
            process = subprocess.Popen(
                command,
                env=given_environment(),
                close_fds=False,
                start_new_session=True,  # It can still read a terminal, and gets Ctrl-C only once.
                preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),  # We have no threads.
            )
        except OSError as error:
            self._say(f"failed {error.errno}")
            return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        self._pid = process.pid
        self._say(f"started {self._pid}")
        while self._reap():
            now = self._now()
            if self._kill_at is None and (self._status is not None or now >= self._stop_at):
                if self._status is None:
                    self._say(f"stopped {now}")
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
        events = self._selector.select(min(max(seconds, 0), _LONGEST_SLEEP))
        ready = [source.fd for source, _ in events]
        if self._woken in ready:
            os.read(self._woken, 4096)
        if self._channel not in ready:
            return
        try:
            received = os.read(self._channel, 65536)
        except ConnectionError:
            received = b""
        if not received:  # `exec` was killed.
            self._selector.unregister(self._channel)
            self._kill_at = self._now()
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
        detached = [each.pid for each in _descendants() if each.group != self._pid]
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
    Guardian(int(channel), int(clock), float(kill_after), float(stop_at)).run(command)
