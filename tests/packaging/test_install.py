"""Installed outside the checkout, as a user would."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import prefix_for
from tests.support.programs import require_program
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def call(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    call(UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    git = require_program("git", package="git")
    repository = folder / "repository"
    shutil.copytree(ROOT / "lease_identity", repository / "lease_identity")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        call(git, *identity, *step, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_runs_with_its_declared_dependencies_alone(api, start, cli, tmp_path, source):
    venv = tmp_path / "venv"
    call(UV, "venv", "--quiet", "--python", sys.executable, venv, cwd=tmp_path)
    call(UV, "pip", "install", "--quiet", "--python", venv, source(tmp_path), cwd=tmp_path)
    program = venv / "bin/lease-identity"
    assert call(program, "--version", cwd=tmp_path).startswith("lease-identity 0.")
    assert list(venv.glob("lib/*/site-packages/lease_identity/py.typed"))

    installed = prefix_for(program)
    instance = start(prefix=installed).wait_ready()
    wait_until(lambda: api.audit(verb="watch"))
    assert instance.metric("leases", state="live") == 1
    assert instance.terminate() == 0

    without_extra = cli("hold", grpc_listen="127.0.0.1:0", prefix=installed)
    assert without_extra.returncode == 2
    assert "[grpc]" in without_extra.stderr
