"""Processes whose wall clock is wrong."""

import subprocess

from tests.support.programs import require_linux, require_program


def faketime_variables() -> dict[str, object]:
    """Preload it, because with the wrapper the process would be the child of another one."""
    require_linux("LD_PRELOAD")
    faketime = require_program("faketime", package="faketime")
    command = [faketime, "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    return {
        "LD_PRELOAD": subprocess.check_output(command, text=True).strip(),
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        "FAKETIME_FORCE_MONOTONIC_FIX": 0,
        "NO_FAKE_STAT": 1,
    }
