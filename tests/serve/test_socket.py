"""The file at `--socket`, and the process behind it."""

import os
import socket
import stat
from pathlib import Path

import pytest

from lease_identity.runtime.settings import SettingError
from lease_identity.serve.socket_file import socket_file


def test_a_live_socket_is_refused_and_a_crashed_one_replaced(api, start, cli, client, socket_path):
    first = start("observe", socket=socket_path)
    client.wait_synced()
    assert stat.filemode(socket_path.stat().st_mode) == "srw-rw----"

    second = cli("run", socket=socket_path)
    assert second.returncode == 2
    assert second.stderr.startswith(f"error: --socket: another process listens on {socket_path}")
    assert api.audit(verb="create") == []
    assert socket_path.is_socket()

    first.kill()
    assert socket_path.is_socket()
    start("observe", socket=socket_path, renew_interval="10s")
    assert client.wait_synced().list().view.current


def test_a_successors_socket_is_not_removed(start, socket_path):
    observer = start("observe", socket=socket_path)
    observer.wait_for_log("serving unix:")
    socket_path.unlink()
    with socket.socket(socket.AF_UNIX) as successor:
        successor.bind(str(socket_path))
        assert observer.terminate() == 0
    assert socket_path.is_socket()


def test_a_path_is_not_read_as_a_url(start, socket_path):
    path = socket_path.with_name("a %41?b#é") / "members.sock"
    path.parent.mkdir()
    observer = start("observe", socket=path)
    observer.wait_for_log("serving unix:")
    assert [*path.parent.iterdir()] == [path]
    assert observer.terminate() == 0
    assert [*path.parent.iterdir()] == []


def test_a_bug_behind_the_socket_ends_the_process(start, socket_path, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from lease_identity.serve.mirror import Mirror; Mirror.read = None"
    )
    observer = start("observe", socket=socket_path, env={"PYTHONPATH": tmp_path})
    assert observer.wait_exit() == 1
    assert "the members loop died" in observer.log
    assert not socket_path.exists()


def test_the_mode_is_right_from_the_first_moment(socket_path):
    modes = []

    def listen(path):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
        modes.append(stat.S_IMODE(path.parent.stat().st_mode))
        assert os.umask(0) == 0, "the umask is for all threads of the program"
        assert not socket_path.exists()

    umask = os.umask(0)
    try:
        with socket_file(socket_path, listen):
            assert modes == [0o700], "nobody else can reach it before it has its mode"
            assert stat.S_IMODE(socket_path.stat().st_mode) == 0o660
    finally:
        assert os.umask(umask) == 0


@pytest.mark.parametrize(
    "make", [Path.touch, Path.mkdir, os.mkfifo, lambda path: path.symlink_to("nowhere")]
)
def test_any_other_file_is_left_alone(socket_path, make):
    make(socket_path)
    before = socket_path.lstat()
    with pytest.raises(SettingError, match="is not a socket"), socket_file(socket_path, Path.touch):
        pass
    assert socket_path.lstat() == before


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/members.sock", "No such file"), ("x" * 120, "too long")]
)
def test_an_unusable_path_is_refused_with_its_cause(socket_path, name, cause):
    with (
        pytest.raises(SettingError, match=cause),
        socket_file(socket_path.parent / name, Path.touch),
    ):
        pass
