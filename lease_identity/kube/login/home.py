"""The folder in which kubectl looks for `config` and `kuberc`."""

import os
import sys
from pathlib import Path


def kube_folder() -> Path:
    home = _windows_home() if sys.platform == "win32" else None
    # Path.home raises for a container's user that has no home.
    return Path(home or os.path.expanduser("~"), ".kube").absolute()  # noqa: PTH111


def _windows_home() -> str | None:
    """Python knows only USERPROFILE, but Git Bash sets HOME, and a domain may set HOMEDRIVE."""
    home, profile = os.environ.get("HOME"), os.environ.get("USERPROFILE")
    drive, path = os.environ.get("HOMEDRIVE"), os.environ.get("HOMEPATH")
    on_drive = drive and path and drive + path
    for folder in filter(None, (home, on_drive, profile)):
        if os.access(Path(folder, ".kube", "config"), os.F_OK):
            return folder
    folders = [folder for folder in (home, profile, on_drive) if folder]
    existing = [folder for folder in folders if os.access(folder, os.F_OK)]
    return next(iter(existing or folders), None)
