"""Earlier releases, installed from this repository's history with their own locked dependencies."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.command import prefix_for
from tests.support.programs import not_tested, require_program

# A released commit for each format of the Lease that came before the present one.
FORMATS = {1: "1e0580d"}
RELEASED = "a58b270"  # The latest release: 0.2.

_ROOT = Path(__file__).parents[2]
_UV = Path(sys.executable).with_name("uv")


def export_release(commit: str, folder: Path) -> None:
    git = require_program("git", package="git")
    archive = subprocess.run([git, "archive", commit], cwd=_ROOT, capture_output=True)
    if archive.returncode:
        not_tested(
            f"cannot read commit {commit}; in a shallow clone, run `git fetch --unshallow`: "
            f"{archive.stderr.decode()}"
        )
    subprocess.run(["tar", "-xf", "-"], cwd=folder, input=archive.stdout, check=True)


def install_release(commit: str, folder: Path, *uv_flags: str) -> list[object]:
    """Returns the `prefix` under which a `Launcher` runs that release."""
    export_release(commit, folder)
    flags = ["--quiet", "--frozen", "--no-dev", "--no-editable", *uv_flags]
    subprocess.run(
        [_UV, "sync", *flags, "--extra", "grpc", "--python", sys.executable],
        cwd=folder,
        env=os.environ | {"UV_PROJECT_ENVIRONMENT": str(folder / ".venv")},
        check=True,
    )
    return prefix_for(folder / ".venv/bin/lease-identity")


if __name__ == "__main__":  # For e2e/with-cluster, which builds the image of that release.
    export_release(RELEASED, Path(sys.argv[1]))
