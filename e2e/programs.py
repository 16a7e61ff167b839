"""`python -m e2e.programs SET` installs a set of conda-forge's programs and prints their folder.

`lease_identity.local` fetches only a control plane; a node and the linters need more.
"""

import asyncio
import hashlib
import os
import sys
from pathlib import Path

import rattler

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
}


async def install(specs: list[str], prefix: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def provide(name: str) -> Path:
    specs = SETS[name]
    digest = hashlib.sha256(repr(specs).encode()).hexdigest()[:8]
    prefix = Path(__file__).resolve().parents[1] / ".tools" / f"{name}-{digest}"
    complete = prefix / ".complete"
    if not complete.exists():
        print(f"Installing {', '.join(specs)} from conda-forge", file=sys.stderr, flush=True)
        asyncio.run(install(specs, prefix))
        complete.touch()
    return prefix / "bin"


if __name__ == "__main__":
    print(provide(sys.argv[1]), flush=True)
    # Skips the interpreter's shutdown, which rattler's threads may still be calling into.
    os._exit(0)
