"""The programs from conda-forge, which has all three only for Linux on x86-64."""

import functools
import importlib.util
import json
import subprocess
import sys
from pathlib import Path
from typing import IO

from lease_identity.local.errors import OTHER_WAY, ControlPlaneError
from lease_identity.local.install import install
from lease_identity.local.progress import DownloadDisplay
from lease_identity.local.versions import as_range

_DOWNLOADER = Path(__file__).with_name("downloader.py")


def install_from_conda_forge(prefix: Path, version: str | None) -> None:
    """Make `prefix` a conda environment with the newest release that matches `version`."""
    if importlib.util.find_spec("rattler") is None:
        raise ControlPlaneError(
            "downloading the control plane needs the 'local' extra: "
            f"run pip install '.[local]' in a clone of the repository, {OTHER_WAY}"
        )
    install(prefix, "conda-forge", functools.partial(_download, as_range(version)))


def _download(versions: str, staging: Path, lock: IO[str]) -> None:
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
            f"check the version and the network, {OTHER_WAY}"
        )
