"""The file of a Unix socket: checking its path, setting its mode, and removing it."""

import contextlib
import fcntl
import os
import secrets
import shutil
import socket
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from lease_identity.runtime.settings import SettingError

# With this flag, Python does not set the mode, even if the descriptor is reused at that moment.
_STREAM = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)


@contextlib.contextmanager
def socket_file(path: Path, listen: Callable[[Path], object]) -> Iterator[None]:
    """Call `listen` to create a socket at `path`, and remove it later. Raises `SettingError`."""
    try:
        with _locked(path.parent):  # If two processes start together, one must see the other.
            _remove_if_abandoned(path)
            address = _create(path, listen)
            ours = path.lstat()
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingError(
            "socket", f"cannot listen on {path} ({cause}); choose another path"
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if os.path.samestat(path.lstat(), ours):
                path.unlink()
        _hang_up(address)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _remove_if_abandoned(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise SettingError("socket", f"{path} exists and is not a socket; choose another path")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.setblocking(False)
        try:
            caller.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass  # Its queue is full, so a process is listening.
    raise SettingError("socket", f"another process listens on {path}; choose another path")


def _create(path: Path, listen: Callable[[Path], object]) -> str:
    """Returns the name that the socket was bound to.

    It is made in a private folder, where nobody can connect before it has its mode. A umask would
    apply to every thread of the program. Also, when grpc stops it removes the path that it was
    given, even if a new process uses that path.
    """
    folder = path.with_name(f".{secrets.token_hex(2)}")  # Short, as the path of a socket must be.
    folder.mkdir(0o700)
    try:
        with socket.socket(socket.AF_UNIX) as trial, contextlib.suppress(FileNotFoundError):
            trial.connect(str(path))  # Fails if the path is too long for our clients.
        first = folder / "s"
        with socket.socket(socket.AF_UNIX) as trial:  # grpc does not say why it fails.
            trial.bind(str(first))
        first.unlink()
        listen(first)
        first.chmod(0o660)
        first.rename(path)
    finally:
        shutil.rmtree(folder)
    return str(first)


def _hang_up(address: str) -> None:
    """grpc cannot stop while it writes to a frozen client, and has no call to drop a connection."""
    for entry in Path("/dev/fd").glob("*"):
        with contextlib.suppress(OSError):
            # After `setdefaulttimeout`, a new socket object makes its descriptor non-blocking.
            # grpc's already are, and the program's own sockets must stay as they are.
            if os.get_blocking(descriptor := int(entry.name)):
                continue
            connection = socket.socket(type=_STREAM, fileno=descriptor)
            try:
                if connection.getsockname() == address:
                    connection.getpeername()  # Raises for the listener, which grpc closes itself.
                    connection.shutdown(socket.SHUT_RDWR)
            finally:
                connection.detach()
