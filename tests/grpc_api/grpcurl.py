"""conda-forge's grpcurl, installed once beside the control plane's programs."""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path


def find_grpcurl() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lease-identity"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / "grpcurl"
    with (cache / "grpcurl.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            subprocess.run([sys.executable, "-P", __file__, prefix], check=True)
            (prefix / ".complete").touch()
    return prefix / "bin" / "grpcurl"


async def _install(prefix: str) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], ["grpcurl >=1.8"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1]))
    os._exit(0)  # Skips the interpreter's shutdown, which rattler's threads may still call into.
