"""lease-identity-slim, installed outside the checkout. `make bounds` runs more tests with it."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from lease_identity.runtime.installs import FULL_ONLY, OLDEST
from tests.support.command import prefix_for, run_cli
from tests.support.distributions import FULL, NEIGHBOURS, OLDEST_PYTHON, SLIM, lower_bounds, project

UV = Path(sys.executable).with_name("uv")
GET_FULL = "uninstall lease-identity-slim and run pip install "


def uv(*words):
    subprocess.run([UV, "--quiet", *words], cwd="/", check=True)


def installed(venv, *packages):
    if not venv.exists():
        uv("venv", "--python", OLDEST_PYTHON, venv)
    uv("pip", "install", "--python", venv, *packages)
    return venv


def command_of(venv):
    return prefix_for(venv / "bin/lease-identity")


def error_of(venv, code):
    result = subprocess.run([venv / "bin/python", "-Ic", code], capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr.splitlines()[-1]


def refusal(result):
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    return line


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, far from the checkout."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, SLIM)
    return next(folder.glob("*.whl"))


def test_it_declares_what_the_full_one_does_but_for_three_packages():
    full, slim = project(FULL), project(SLIM)
    left_out = {name.replace(".", "-") for name in FULL_ONLY.values()}
    kept = [each for each in full["dependencies"] if Requirement(each).name not in left_out]
    assert slim == full | {key: slim[key] for key in ("name", "description")} | {
        "dependencies": kept
    }
    assert (SLIM / "LICENSE").read_text() == (FULL / "LICENSE").read_text()


def test_the_bounds_that_are_checked_at_run_time_are_the_declared_ones():
    bounds = lower_bounds(FULL) | {"grpc": lower_bounds(FULL)["grpcio"]}
    assert {name: Version(each) for name, each in OLDEST.items()}.items() <= bounds.items()


# One test, because each worker would build and install for itself.
def test_from_an_sdist_it_is_small_works_and_says_what_it_lacks(api, start, cli, wheel, tmp_path):
    venv = installed(tmp_path / "venv", "--compile-bytecode", wheel)
    assert len([*venv.glob("lib/*/site-packages/*.dist-info")]) <= 25
    assert sum(each.lstat().st_blocks * 512 for each in venv.rglob("*")) <= 45e6
    slim = command_of(venv)

    holder = start("hold", data={"version": 2}, prefix=slim).wait_ready()
    assert holder.lease_name in cli("status", prefix=slim).stdout
    assert cli("require", at_least="version=2", prefix=slim).returncode == 0
    assert cli("prune", prefix=slim).returncode == 0
    assert holder.terminate() == 0

    for words in (["run"], ["demo"], ["inject", "--image=a:1"]):
        line = refusal(run_cli(*words, prefix=slim))
        assert line.startswith(f"error: {words[0]} needs ")
        assert GET_FULL in line
    for flags, extra in [
        ({"grpc_listen": "127.0.0.1:0"}, "grpc"),
        ({"socket": "/tmp/unused.sock"}, "grpc"),
        ({"probe": "grpc://127.0.0.1:1"}, "grpc-probe"),
    ]:
        assert f"pip install './slim[{extra}]'" in refusal(cli("hold", **flags, prefix=slim))
    assert GET_FULL in error_of(venv, "import lease_identity.operator")
    assert "'./slim[grpc]'" in error_of(venv, "import lease_identity.serve.v1.members_pb2")
    every_name = "from lease_identity import *; exit('imported')"
    assert error_of(venv, every_name) == "imported"

    # A program's own packages may be too old for us.
    installed(venv, *NEIGHBOURS, "kopf==1.44.6", "grpcio==1.62.3")
    assert "needs kopf 1.45 or later, not 1.44.6" in error_of(
        venv, "import lease_identity.operator"
    )
    assert "grpcio 1.62.3 is too old" in refusal(cli("hold", grpc_listen=":0", prefix=slim))
    installed(venv, "kopf>=1.45")
    line = refusal(cli("run", events=True, prefix=slim))
    assert line.startswith("error: --events: this needs kubernetes 37 or later, not 31.")


def test_both_have_the_same_files_and_together_they_work_and_warn(wheel, tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, FULL)
    (full,) = tmp_path.glob("*.whl")

    def files(path):
        with zipfile.ZipFile(path) as archive:
            return {name for name in archive.namelist() if ".dist-info/" not in name}

    assert files(wheel) == files(full)
    venv = installed(tmp_path / "venv", wheel)
    assert run_cli("--version", prefix=command_of(venv)).stderr == ""
    result = run_cli("--version", prefix=command_of(installed(venv, "--no-deps", full)))
    assert result.stdout.startswith("lease-identity 0.")
    assert "are both installed" in result.stderr
