"""A program that installs etcd and Kubernetes from conda-forge into `<staging>/prefix`.

This is a separate process because rattler's threads cannot be interrupted, and because the caller
may be inside an event loop. It prints `[package, bytes done, total bytes]` lines, and exits as soon
as its input ends.
"""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.install import InstallerReporter

# kubernetes-server depends on it, but nothing here runs a kubelet.
_UNUSED_PACKAGE = "kubernetes-node"


class ProgressPrinter(InstallerReporter):
    """Rattler passes back the number that a `_start` method returns: here, a record's index."""

    def __init__(self, records: Sequence[rattler.RepoDataRecord]) -> None:
        self._records = records

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return [record.name.normalized for record in self._records].index(package_name)

    def on_download_start(self, cache_entry: int) -> int:
        self._print(cache_entry, 0)
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._print(download_idx, progress)

    def on_download_completed(self, download_idx: int) -> None:
        self._print(download_idx, self._records[download_idx].size or 0)

    def _print(self, index: int, done: int) -> None:
        record = self._records[index]
        line = json.dumps([f"{record.name.normalized} {record.version}", done, record.size or 0])
        os.write(sys.stdout.fileno(), f"{line}\n".encode())  # One write: threads share the pipe.


async def download(staging: Path, versions: str) -> None:
    client = rattler.Client.default_client()
    solution = await rattler.solve(
        ["conda-forge"],
        ["etcd >=3.4.16,<4", f"kubernetes-server {versions}", f"kubernetes-client {versions}"],
        gateway=rattler.Gateway(cache_dir=staging / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = [record for record in solution if record.name.normalized != _UNUSED_PACKAGE]
    await rattler.install(
        records,
        staging / "prefix",
        cache_dir=staging / "packages",
        client=client,
        show_progress=False,
        reporter=ProgressPrinter(records),  # type: ignore[abstract]  # the rest default to no-ops
    )


def exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(staging: Path, versions: str) -> int:
    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        asyncio.run(download(staging, versions))
    except Exception as error:  # rattler's errors have no common base
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # Skips the interpreter's shutdown, which rattler's threads may still be calling into.
    os._exit(main(Path(sys.argv[1]), sys.argv[2]))
