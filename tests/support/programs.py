"""Programs that some tests need and that `make test` cannot install for itself."""

import os
import shutil

import pytest


def require_program(name: str, *, package: str) -> str:
    """Return the path of `name`, which Debian ships in `package`.

    If it is missing and CI=true, the test fails, so that CI never passes by leaving tests out.
    Otherwise the test is skipped, and pytest's summary says what to install.
    """
    path = shutil.which(name)
    if path is not None:
        return path
    reason = f"NOT TESTED: {name} is not on PATH. Install it: sudo apt-get install {package}"
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
