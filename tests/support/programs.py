"""What some tests need and `make test` cannot provide for itself: programs, Linux, namespaces."""

import os
import platform
import shutil
import subprocess
import sys
from typing import NoReturn

import pytest


def not_tested(reason: str) -> NoReturn:
    """Skip the test, with the reason in pytest's summary.

    If CI=true, the test fails instead, so that CI never passes by leaving tests out.
    """
    __tracebackhide__ = True
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"NOT TESTED: {reason}", pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")


def require_program(name: str, *, package: str) -> str:
    """Return the path of `name`, which Debian ships in `package`."""
    __tracebackhide__ = True
    return shutil.which(name) or not_tested(
        f"{name} is not on PATH. To install it on Debian: sudo apt-get install {package}"
    )


def require_linux(feature: str, *, machine: str | None = None) -> None:
    """`feature` is what the test uses that only Linux has, or only Linux on that `machine`."""
    __tracebackhide__ = True
    if sys.platform != "linux" or machine not in (None, platform.machine()):
        not_tested(f"{feature} needs Linux{f' on {machine}' if machine else ''}")


def require_unshare(*arguments: object) -> list[str]:
    """Return the command prefix `unshare <arguments>`, after trying it. It runs as root inside."""
    __tracebackhide__ = True
    require_linux("unshare")
    become_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    prefix = [require_program("unshare", package="util-linux"), *become_root, *map(str, arguments)]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if trial.returncode:
        needs = "user namespaces" if become_root else "CAP_SYS_ADMIN"
        not_tested(f"this test needs {needs}: {trial.stderr.strip()}")
    return prefix
