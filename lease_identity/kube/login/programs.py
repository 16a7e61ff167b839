"""Find a program as kubectl does, and run it with a time limit, on Unix and on Windows."""

import atexit
import errno
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_POLL_SECONDS = 0.05
_LARGEST_PIPE = 2**20

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _SET_QUOTA_AND_TERMINATE = 0x101
    _DETACHED: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    def _spellings(command: str) -> list[str]:
        # A file with no extension is not a program: `az` is a Bash script beside `az.cmd`.
        extensions = (os.environ.get("PATHEXT") or ".com;.exe;.bat;.cmd").lower().split(";")
        as_given = [command] if Path(command).suffix else []
        return as_given + [command + extension for extension in extensions if extension]

    def _read_available(pipe: IO[bytes]) -> bytes:
        size, handle = wintypes.DWORD(), wintypes.HANDLE(msvcrt.get_osfhandle(pipe.fileno()))
        _kernel.PeekNamedPipe(handle, None, 0, None, ctypes.byref(size), None)
        return os.read(pipe.fileno(), size.value) if size.value else b""

    @contextmanager
    def _family_killer(pid: int) -> Iterator[Callable[[], object]]:
        """A job, because a .cmd file does its work in a child of cmd.exe."""
        job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        _kernel.AssignProcessToJobObject(job, process)
        _kernel.CloseHandle(process)
        try:
            yield lambda: _kernel.TerminateJobObject(job, 1)
        finally:
            _kernel.CloseHandle(job)

else:
    import signal

    _DETACHED: dict[str, Any] = {"start_new_session": True}

    def _spellings(command: str) -> list[str]:
        return [command]

    def _read_available(pipe: IO[bytes]) -> bytes:
        os.set_blocking(pipe.fileno(), False)
        with suppress(BlockingIOError):
            return os.read(pipe.fileno(), _LARGEST_PIPE)
        return b""

    @contextmanager
    def _family_killer(pid: int) -> Iterator[Callable[[], object]]:
        yield lambda: os.killpg(pid, signal.SIGKILL)


def has_folder(command: str) -> bool:
    return os.sep in command or "/" in command


def find_program(command: str) -> str | None:
    """The path of a command. Unlike `shutil.which`, this never searches the current folder."""
    on_path = (folder.strip('"') for folder in os.get_exec_path())
    folders = [""] if has_folder(command) else [each for each in on_path if Path(each).anchor]
    for folder in folders:
        for spelling in _spellings(command):
            path = Path(folder, spelling)
            if os.path.isfile(path) and os.access(path, os.X_OK):  # noqa: PTH113 - never raises
                return str(path)
    return None


def start_program(
    command: str, arguments: list[str], env: dict[str, str], *, detached: bool, **streams: Any
) -> subprocess.Popen[bytes]:
    """`env` adds to our variables. A detached program has no terminal. Raises OSError."""
    if sys.platform == "win32":
        env = {name.upper(): value for name, value in env.items()}  # As in os.environ.
        if not Path(command).anchor:  # Windows would search the current folder.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    options = streams | (_DETACHED if detached else {})
    return subprocess.Popen([command, *arguments], env=os.environ | env, **options)


def finish_program(
    process: subprocess.Popen[bytes], limit: float, *, detached: bool
) -> tuple[int, bytes, bytes]:
    """Its status, stdout and stderr. After `limit` seconds, stop it and raise TimeoutError."""
    with process, _family_killer(process.pid) as kill_family:

        def kill() -> None:
            # At a terminal, its children may include the user's browser.
            if detached and process.poll() is None:
                with suppress(OSError):
                    kill_family()
            process.kill()

        atexit.register(kill)
        try:
            return _collect(process, time.monotonic() + limit)
        finally:
            kill()
            atexit.unregister(kill)


def _collect(process: subprocess.Popen[bytes], deadline: float) -> tuple[int, bytes, bytes]:
    """Not `communicate`, which also waits for an agent that the program has left running."""
    stdout, stderr = bytearray(), bytearray()
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        status = process.poll()
        for pipe, received in ((process.stdout, stdout), (process.stderr, stderr)):
            received.extend(_read_available(pipe) if pipe else b"")
        if status is not None:
            return status, bytes(stdout), bytes(stderr)
    raise TimeoutError
