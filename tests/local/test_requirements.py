"""A test that cannot run on this machine says so: it is skipped with its reason, or fails in CI."""

import os
import platform
import sys

import pytest

from tests.support.plane import hostname_prefix
from tests.support.programs import require_linux, require_program


@pytest.fixture(params=["", "true"], ids=["outside CI", "in CI"])
def left_out(request, monkeypatch):
    """Both outcomes are caught, so that the wrong one cannot skip the test itself."""
    monkeypatch.setenv("CI", request.param)

    def reason(requirement):
        with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as caught:
            requirement()
        assert caught.type is (pytest.fail if request.param else pytest.skip).Exception
        assert caught.value.msg.startswith("NOT TESTED: ")
        return caught.value.msg

    return reason


def test_a_missing_program(left_out):
    assert "install its-package" in left_out(lambda: require_program("?", package="its-package"))


def test_another_system(left_out, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")

    assert "unshare needs Linux" in left_out(lambda: hostname_prefix("first"))


def test_another_processor(left_out, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")

    assert "needs Linux on x86_64" in left_out(lambda: require_linux("it", machine="x86_64"))


@pytest.mark.parametrize(("user", "needs"), [(0, "CAP_SYS_ADMIN"), (1000, "user namespaces")])
def test_refused_namespaces(user, needs, left_out, monkeypatch, tmp_path):
    (tmp_path / "unshare").write_text("#!/bin/sh\necho not permitted >&2; exit 1\n")
    (tmp_path / "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "geteuid", lambda: user)

    assert f"needs {needs}: not permitted" in left_out(lambda: hostname_prefix("first"))
