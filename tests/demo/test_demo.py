"""`demo`, which starts its own control plane."""

import os
import re
import signal
import socket
import subprocess
import urllib.request

import pytest

from lease_identity.local.binaries import find_binaries
from tests.status.helpers import on_terminal
from tests.support.command import command_line, environment, run_cli
from tests.support.instance import Instance
from tests.support.leftovers import leftovers, processes
from tests.support.programs import require_linux
from tests.support.waiting import wait_until

STORY_TIMEOUT = 180


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The demo's TMPDIR, which every process that it starts has on its command line."""
    find_binaries()
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # Nothing is left to download.
    folder = tmp_path / "scratch"
    folder.mkdir()
    return folder


@pytest.fixture
def once(tmp_path, scratch):
    variables = environment(tmp_path, {"TMPDIR": scratch})
    demo = Instance(command_line(["demo", "--once"], {}), variables, tmp_path, port=None)
    yield demo
    demo.kill()
    print(demo.output, demo.log)


def test_once_runs_every_step_and_ignores_the_users_settings(tmp_path, scratch):
    with socket.create_server(("127.0.0.1", 0)) as their_cluster:
        kubeconfig = tmp_path / "theirs"
        kubeconfig.write_text(
            "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"
            "clusters: [{name: a, cluster: "
            f"{{server: 'https://127.0.0.1:{their_cluster.getsockname()[1]}'}}}}]"
        )
        settings = {
            "KUBECONFIG": kubeconfig,
            "LEASE_IDENTITY_KUBECONFIG": kubeconfig,
            "LEASE_IDENTITY_CONTEXT": "a",
            "LEASE_IDENTITY_GROUP": "theirs",
            "LEASE_IDENTITY_GC": "off",
        }

        result = run_cli(
            "demo", once=True, env={"TMPDIR": scratch, **settings}, timeout=STORY_TIMEOUT
        )

        their_cluster.setblocking(False)
        with pytest.raises(BlockingIOError):
            their_cluster.accept()
    assert (result.returncode, result.stderr) == (0, "")
    assert re.findall(r"(?m)^ +(.*) \(expected 3\)$", result.stdout) == [
        "3 live",
        "2 live, 1 stale",
        "2 live",
        "3 live",
        "2 live",
        "4 live",
        *["2 live"] * 3,
    ]
    assert "node-7, which has version=1, was refused" in result.stdout
    assert result.stdout.index("`wait` blocks") < result.stdout.index("`wait` has passed")
    assert "checkout-" in result.stdout
    assert "kube-apiserver-" not in result.stdout, "its replicas are not apiservers"
    assert "\x1b" not in result.stdout
    assert leftovers(scratch) == []


def test_on_a_terminal_it_stays_up_with_lines_that_work_until_ctrl_c(tmp_path, scratch):
    # With no kubectl on the PATH, the demo must print the path of its own kubectl.
    with on_terminal(tmp_path, "demo", env={"TMPDIR": scratch, "PATH": tmp_path}) as tty:
        wait_until(lambda: "# crashes" in tty.text or tty.process.poll() is not None, STORY_TIMEOUT)
        export, kubectl, status, curl, kill = tty.text.partition("terminal:\n")[2].splitlines()[:5]

        def typed(line: str) -> str:
            process = subprocess.Popen(
                ["sh", "-c", f"{export}\n{line}"],
                env=environment(tmp_path),
                stdout=subprocess.PIPE,
                text=True,
            )
            assert tty.wait_for(process) == 0
            return process.communicate()[0]

        assert sorted(re.findall(r"(node-\d)_", typed(kubectl))) == ["node-5", "node-6"]
        assert "node-6" in typed(status)
        assert curl.split()[0] == "curl"  # This machine may not have curl.
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            curl.split()[2]
        ) as reply:
            assert b"lease_identity_view_current" in reply.read()
        typed(kill)
        wait_until(lambda: "1 live, 1 stale" in tty.text.partition("# crashes")[2])

        tty.process.send_signal(signal.SIGINT)
        assert tty.wait_exit() == 0
        assert "Traceback" not in tty.text
        assert tty.raw.rindex("\x1b[?25h") > tty.raw.rindex("\x1b[?25l"), "the cursor is back"
    assert leftovers(scratch) == []


@pytest.mark.parametrize(
    ("number", "after"), [(signal.SIGINT, "etcd"), (signal.SIGTERM, "--hostname=node-3")]
)
def test_an_interrupted_once_fails_and_leaves_nothing(number, after, once, scratch):
    wait_until(lambda: processes(scratch, after), STORY_TIMEOUT)

    once.send_signal(number)

    assert (once.wait_exit(), once.log) == (130, "")
    assert leftovers(scratch) == []


def test_once_fails_if_a_step_is_not_seen(once, scratch):
    [replica] = wait_until(lambda: processes(scratch, "--hostname=node-3"), STORY_TIMEOUT)

    replica.kill()

    assert once.wait_exit() == 1
    assert once.log.startswith("error: node-3 exited with status -9")
    assert "all three are live" not in once.output
    assert leftovers(scratch) == []


def test_a_missing_extra_is_one_line(tmp_path):
    require_linux("conda-forge's control plane", machine="x86_64")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['rattler'] = None")
    variables = {"PYTHONPATH": tmp_path, "XDG_CACHE_HOME": tmp_path, "KUBEBUILDER_ASSETS": None}

    result = run_cli("demo", env=variables | {"ENVTEST_INDEX_URL": None})

    [line] = result.stderr.splitlines()
    assert "pip install '.[local]'" in line
    assert result.returncode == 1
