"""Runs Prometheus's own checker."""

import subprocess

from tests.support.programs import require_program


def promtool(*arguments: object, stdin: str = "") -> None:
    """If promtool finds a problem, fail the test with what it printed."""
    command = [require_program("promtool", package="prometheus"), *map(str, arguments)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
