"""Installs the programs in the cache atomically, even if many processes try at the same time."""

import fcntl
import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import IO

from lease_identity.local.errors import ControlPlaneError
from lease_identity.local.progress import DownloadDisplay, say

_DOWNLOADER = Path(__file__).with_name("downloader.py")
_OTHER_WAY = "or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl"


def install(prefix: Path, versions: str) -> None:
    """Make `prefix` a conda environment with a Kubernetes release that matches `versions`."""
    if importlib.util.find_spec("rattler") is None:
        raise ControlPlaneError(
            "downloading the control plane needs the 'local' extra: "
            f"run pip install '.[local]' in a clone of the repository, {_OTHER_WAY}"
        )
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
            _acquire(lock)
            if not prefix.exists():
                _stage_and_publish(prefix, versions, lock)
    except OSError as error:
        raise ControlPlaneError(
            f"cannot install into {prefix.parent} ({error.strerror}): "
            f"set XDG_CACHE_HOME to a folder that you can write to, {_OTHER_WAY}"
        ) from error


def _acquire(lock: IO[str]) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("Waiting for another process that is downloading the control plane")
        fcntl.flock(lock, fcntl.LOCK_EX)


def _stage_and_publish(prefix: Path, versions: str, lock: IO[str]) -> None:
    staging = prefix.with_name(f"{prefix.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)  # Left by an install that was killed.
    staging.mkdir()
    try:
        say(f"Downloading etcd, kube-apiserver and kubectl from conda-forge, once, into {prefix}")
        _download(staging, versions, lock)
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _download(staging: Path, versions: str, lock: IO[str]) -> None:
    log = staging / "downloader.log"
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [sys.executable, "-P", _DOWNLOADER, staging, versions],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            # If we are killed, the staging folder must stay locked until the downloader exits.
            pass_fds=[lock.fileno()],
            process_group=0,
        ) as downloader,
    ):
        assert downloader.stdout is not None
        try:
            with DownloadDisplay() as display:
                for line in downloader.stdout:
                    display.update(*json.loads(line))
        except BaseException:
            downloader.kill()
            downloader.wait()
            raise
        status = downloader.wait()
    if status != 0:
        cause = " ".join(log.read_text(errors="replace").split()) or f"exit status {status}"
        raise ControlPlaneError(
            f"cannot get Kubernetes {versions} from conda-forge ({cause}): "
            f"check the version and the network, {_OTHER_WAY}"
        )
