"""The path of a Unix socket: whether it may be taken, and with what mode."""

import contextlib
import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

from lease_identity.core.errors import SettingError

_UMASK = 0o777 & ~0o660


@contextlib.contextmanager
def claiming(path: Path) -> Iterator[None]:
    """Clear the way for a socket that the block binds and listens on, or raise `SettingError`."""
    try:
        with contextlib.ExitStack() as stack:
            folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)  # Of two that start at once, one must see the other.
            stack.callback(os.umask, os.umask(_UMASK))  # A chmod would come a moment too late.
            _remove_if_abandoned(path)
            with socket.socket(socket.AF_UNIX) as trial:  # grpc gives no cause where it fails.
                trial.bind(str(path))
            path.unlink()
            yield
    except OSError as error:
        raise SettingError(
            "socket", f"cannot listen on {path} ({error.strerror or error}); choose another path"
        ) from None


def _remove_if_abandoned(path: Path) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise SettingError("socket", f"{path} exists and is no socket; choose another path")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.setblocking(False)
        try:
            caller.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
        except BlockingIOError:
            pass  # Its queue is full, so somebody listens.
    raise SettingError("socket", f"another process listens on {path}; choose another path")
