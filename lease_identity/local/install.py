"""Installs the programs in the cache atomically, even if many processes try at the same time."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Self

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn

from lease_identity.local.errors import OTHER_WAY, ControlPlaneError

if sys.platform != "win32":  # Nothing is installed there, but the package must be importable.
    import fcntl

PROGRAMS = ("etcd", "kube-apiserver", "kubectl")

# Given an empty staging folder and the lock that is held, it fills `<staging>/prefix/bin`.
Download = Callable[[Path, IO[str]], None]

# Without a version, a range is used, because each platform has its own set of builds.
_OLDEST_DEFAULT = (1, 30)
_NEXT_MAJOR = (2,)

Release = tuple[int, ...]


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


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class DownloadDisplay:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(),
            DownloadColumn(),
            console=console,
            redirect_stdout=False,
        )
        self._animated = console.is_interactive
        self._tasks: dict[str, TaskID] = {}
        self._finished: set[str] = set()

    def __enter__(self) -> Self:
        if self._animated:
            self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._animated:
            self._bars.stop()

    def update(self, package: str, done: int, total: int | None) -> None:
        """`total` is None while the size is not known."""
        if self._animated:
            if package not in self._tasks:
                self._tasks[package] = self._bars.add_task(package, total=total)
            self._bars.update(self._tasks[package], completed=done, total=total)
        elif total is not None and done >= total and package not in self._finished:
            self._finished.add(package)
            say(f"  downloaded {package} ({total / 1e6:.1f} MB)")


def parse_release(version: str) -> Release:
    return tuple(map(int, version.split(".")))


def show_release(release: Release) -> str:
    return ".".join(map(str, release))


def is_release_of(release: Release, version: str | None) -> bool:
    if version is None:
        return _OLDEST_DEFAULT <= release < _NEXT_MAJOR
    wanted = parse_release(version)
    return release[: len(wanted)] == wanted


def as_range(version: str | None) -> str:
    """The same rule as `is_release_of`, in conda's notation."""
    return (
        f"{version}.*"
        if version
        else f">={show_release(_OLDEST_DEFAULT)},<{show_release(_NEXT_MAJOR)}"
    )
