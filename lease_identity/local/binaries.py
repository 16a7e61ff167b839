"""Where etcd, kube-apiserver and kubectl come from: KUBEBUILDER_ASSETS, or the user's cache."""

import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lease_identity.local.envtest import install_from_envtest, this_platform
from lease_identity.local.errors import OTHER_WAY, ControlPlaneError
from lease_identity.local.install import PROGRAMS, DownloadDisplay, as_range, install
from lease_identity.runtime.installs import to_get_extra

_DOWNLOADER = Path(__file__).with_name("downloader.py")


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    apiserver: Path
    kubectl: Path


def find_binaries(version: str | None = None) -> Binaries:
    """Find the programs, and download them if necessary.

    KUBEBUILDER_ASSETS is used first, unless it has a different version than the one requested.
    """
    if sys.platform == "win32":  # It lacks the process groups that make sure the servers stop.
        raise ControlPlaneError("the local control plane needs Linux or macOS: on Windows, use WSL")
    if version is not None and not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise ControlPlaneError(f"version {version!r} is not a release such as '1.29' or '1.29.4'")

    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        binaries = _binaries_in(Path(assets).absolute(), "fix or unset KUBEBUILDER_ASSETS")
        if version is None or _is_version(binaries.apiserver, version):
            return binaries

    mirror = os.environ.get("ENVTEST_INDEX_URL")
    if this_platform() == "linux-amd64" and not mirror:
        prefix = _cache_folder() / f"kubernetes-{version or 'default'}-linux-x86_64"
        if not _is_installed(prefix):
            install_from_conda_forge(prefix, version)
    else:
        prefix = _cache_folder() / f"envtest-{version or 'default'}-{this_platform()}"
        if not _is_installed(prefix):
            install_from_envtest(prefix, version, mirror)
    return _binaries_in(prefix / "bin", f"delete {prefix} to download it again")


def _is_installed(prefix: Path) -> bool:
    return os.access(prefix, os.F_OK)  # Path.exists() raises if this user may not enter a parent.


def _cache_folder() -> Path:
    try:
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    except RuntimeError:  # A container may run under a user id that has no account.
        raise ControlPlaneError(
            f"this user has no home folder: set XDG_CACHE_HOME, {OTHER_WAY}"
        ) from None
    return Path(root).absolute() / "lease-identity"


def _binaries_in(folder: Path, advice: str) -> Binaries:
    paths = [folder / name for name in PROGRAMS]
    missing = [path.name for path in paths if not (os.access(path, os.X_OK) and path.is_file())]
    if missing:
        raise ControlPlaneError(f"{folder} has no executable {', '.join(missing)}: {advice}")
    return Binaries(*paths)


def _is_version(apiserver: Path, version: str) -> bool:
    try:
        banner = subprocess.run([apiserver, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise ControlPlaneError(f"cannot run {apiserver}: {error.strerror}") from error
    return re.search(rf"\bv{re.escape(version)}\b", banner) is not None


def install_from_conda_forge(prefix: Path, version: str | None) -> None:
    """Make `prefix` a conda environment with the newest release that matches `version`."""
    if importlib.util.find_spec("rattler") is None:
        raise ControlPlaneError(
            "downloading the control plane needs the 'local' extra: "
            f"{to_get_extra('local')}, {OTHER_WAY}"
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
