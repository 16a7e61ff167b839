"""Installs the programs in the cache atomically, even if many processes try at the same time."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO

from lease_identity.local.errors import OTHER_WAY, ControlPlaneError
from lease_identity.local.progress import say

if sys.platform != "win32":  # Nothing is installed there, but the package must be importable.
    import fcntl

PROGRAMS = ("etcd", "kube-apiserver", "kubectl")

# Given an empty staging folder and the lock that is held, it fills `<staging>/prefix/bin`.
Download = Callable[[Path, IO[str]], None]


def install(prefix: Path, source: str, download: Download) -> None:
    """Create `prefix`, unless another process does so first. `source` is shown to the user."""
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
            _acquire(lock)
            if not prefix.exists():
                say(
                    f"Downloading etcd, kube-apiserver and kubectl from {source}, "
                    f"once, into {prefix}"
                )
                _stage_and_publish(prefix, download, lock)
    except OSError as error:
        raise ControlPlaneError(
            f"cannot install into {prefix.parent} ({error.strerror}): "
            f"set XDG_CACHE_HOME to a folder that you can write to, {OTHER_WAY}"
        ) from error


def _acquire(lock: IO[str]) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("Waiting for another process that is downloading the control plane")
        fcntl.flock(lock, fcntl.LOCK_EX)


def _stage_and_publish(prefix: Path, download: Download, lock: IO[str]) -> None:
    staging = prefix.with_name(f"{prefix.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # Left by an install that was killed.
    staging.mkdir()
    try:
        download(staging, lock)
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
