"""Installs Windows CPython and the Windows wheels of the locked dependencies into `.tools/`.

Run as a program, it prints the folder. A separate process keeps rattler's threads out of pytest.
"""

import asyncio
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import rattler
import uv

ROOT = Path(__file__).resolve().parents[2]
PYTHON = "3.11"  # The oldest that the product supports.


async def _install_python(prefix: Path) -> None:
    specs = [f"python {PYTHON}.*", "pip"]
    records = await rattler.solve(["conda-forge"], specs, platforms=["win-64", "noarch"])
    await rattler.install(records, prefix, platform=rattler.Platform("win-64"), show_progress=False)


def _install_wheels(target: Path) -> None:
    program = [uv.find_uv_bin(), "--quiet", "--directory", ROOT]
    locked = subprocess.check_output(
        [*program, "export", "--frozen", "--no-dev", "--no-emit-project", "--extra=grpc"]
    )
    platform = ["--python-platform=x86_64-pc-windows-msvc", f"--python-version={PYTHON}"]
    subprocess.run(
        [*program, "pip", "install", *platform, f"--target={target}", "--no-deps", "-r", "-"],
        input=locked,
        check=True,
    )

    # The packages that only Windows needs, at their lower bounds.
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [each.replace(">=", "==") for each in declared if "win32" in each]
    into = f"--target={target.parents[1] / 'oldest'}"
    subprocess.run([*program, "pip", "install", *platform, into, "--no-deps", *oldest], check=True)


def _provide() -> Path:
    recipe = (ROOT / "uv.lock").read_bytes() + Path(__file__).read_bytes()
    folder = ROOT / ".tools" / "windows"
    complete = folder / f".complete-{hashlib.sha256(recipe).hexdigest()[:8]}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print("Installing Windows CPython from conda-forge", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            asyncio.run(_install_python(folder))
            _install_wheels(folder / "Lib" / "site-packages")
            complete.touch()
    return folder


if __name__ == "__main__":
    print(_provide(), flush=True)
    # Skips the interpreter's shutdown, which rattler's threads may still be calling into.
    os._exit(0)
