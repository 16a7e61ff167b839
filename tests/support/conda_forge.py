"""The programs that the checks take from conda-forge, besides the control plane.

`python -m tests.support.conda_forge SET` installs a set into `.tools/` and prints its folder.
"""

import asyncio
import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
# The node's configuration is written for this release.
KUBERNETES = "1.34.*"
SETS = {
    "node": [
        "etcd >=3.4.16,<4",
        f"kubernetes-client {KUBERNETES}",
        f"kubernetes-node {KUBERNETES}",
        f"kubernetes-server {KUBERNETES}",
    ],
    "kubectl": [f"kubernetes-client {KUBERNETES}"],
    "actionlint": ["actionlint >=1.7"],
    "grpcurl": ["grpcurl >=1.8"],
    "helm-3": ["kubernetes-helm 3.14.*"],  # The oldest that the chart supports.
    "helm-4": ["kubernetes-helm 4.*"],
}


def find_program(name: str, program: str | None = None) -> Path:
    """A program of the set `name`. A separate process keeps rattler's threads out of this one."""
    from tests.support.programs import not_tested  # As a script, this file cannot import it.

    result = subprocess.run([sys.executable, "-P", __file__, name], capture_output=True, text=True)
    if result.returncode:  # conda-forge does not have every program for every platform.
        not_tested(f"cannot get {name} from conda-forge: {result.stderr.strip()}")
    return Path(result.stdout.strip()) / (program or name)


async def _install(specs: list[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def _provide(name: str) -> Path:
    specs = SETS[name]
    prefix = TOOLS / f"{name}-{hashlib.sha256(repr(specs).encode()).hexdigest()[:8]}"
    complete = prefix / ".complete"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing {', '.join(specs)} from conda-forge", file=sys.stderr, flush=True)
            asyncio.run(_install(specs, prefix))
            complete.touch()
    return prefix / "bin"


if __name__ == "__main__":
    print(_provide(sys.argv[1]), flush=True)
    # Skips the interpreter's shutdown, which rattler's threads may still be calling into.
    os._exit(0)
