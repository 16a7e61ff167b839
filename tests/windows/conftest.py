"""Windows CPython under Wine, against the real control plane on Linux."""

from pathlib import Path

import pytest
import yaml

from tests.support.api import kubeconfig_token
from tests.support.programs import not_tested, require_linux, require_program
from tests.windows.machine import new_machine
from tests.windows.program import Program

DEBIAN_LOADER = Path("/usr/lib/wine/wine64")


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    require_linux("Windows CPython under Wine", machine="x86_64")
    for program in ("wine", "wineserver"):
        require_program(program, package="wine wine64 wine64-preloader")
    # Wine needs the address 0x7ffe0000. Unless the preloader reserves it, Linux sometimes puts the
    # heap there, and the program exits with 1 before it has started. Debian ships it separately.
    if DEBIAN_LOADER.exists() and not DEBIAN_LOADER.with_name("wine64-preloader").exists():
        not_tested("Wine has no preloader. To install it: sudo apt-get install wine64-preloader")
    with new_machine(tmp_path_factory.mktemp("windows")) as machine:
        yield machine


@pytest.fixture
def releases():
    """Parametrize it to try the "oldest" psutil and truststore too."""
    return "locked"


@pytest.fixture
def settings(control_plane, namespace, windows, releases):
    """Variables that point every command at the test's namespace."""
    return {
        **({"PYTHONPATH": windows.python.with_name("oldest")} if releases == "oldest" else {}),
        "KUBECONFIG": control_plane.kubeconfig,
        "LEASE_IDENTITY_NAMESPACE": namespace,
        "LEASE_IDENTITY_RENEW_INTERVAL": "1s",
    }


@pytest.fixture
def run(windows, settings):
    """`run("status")` runs a command of lease-identity.exe, and waits."""

    def run(*words, env=None, cwd=None):
        return windows.run("lease-identity.exe", *words, env=settings | (env or {}), cwd=cwd)

    return run


@pytest.fixture
def spawn(windows, settings, launcher, tmp_path_factory):
    """Starts Python. The launcher ends it, and shows its output after a failure.

    A signal reaches one process only. So this uses neither lease-identity.exe, which runs Python
    as a child, nor a search of PATH, for which Wine does the same.
    """

    def spawn(*words, port=None):
        command = windows.command(windows.python, *words, env=settings)
        launcher.instances.append(Program(command, tmp_path_factory.mktemp("program"), port))
        return launcher.instances[-1]

    return spawn


@pytest.fixture
def token(control_plane):
    return kubeconfig_token(control_plane.kubeconfig)


@pytest.fixture
def write(control_plane, tmp_path):
    """Writes the administrator's kubeconfig with CRLF. `cluster` and `user` replace its own."""

    def write(file="config", *, cluster=None, user=None, encoding="utf-8"):
        config = yaml.safe_load(control_plane.kubeconfig.read_text())
        for kind, values in (("cluster", cluster), ("user", user)):
            if values:
                config[f"{kind}s"][0][kind] = values
        path = tmp_path / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(config, allow_unicode=True), encoding, newline="\r\n")
        return path

    return write
