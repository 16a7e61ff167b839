"""`status`, the kubectl plugin, and the commands that need Unix."""

import json
import os
import pty
import subprocess
import termios

import pytest

from tests.status.helpers import Terminal, add_member, words
from tests.support.pods import Pod, waiting
from tests.support.ports import free_port
from tests.support.waiting import wait_until


def test_it_prints_each_state(run, api):
    for name, age in (("a", 0), ("b", 3000), ("c", 4000)):
        add_member(api, name, age=age)

    result = run("status", "--expected=1")

    states = [(row[0], row[2]) for row in words(result.stdout)[1:-1]]
    assert states == [("a", "live"), ("b", "stale"), ("c", "expired")]
    assert (result.returncode, result.stderr) == (0, "")


def test_it_names_a_missing_pod(run, api):
    Pod(api, "web-0").set_state("app", waiting("ErrImagePull", "no tag 東"))

    line, _ = run("status", "--group=web").stdout.splitlines()

    assert line.startswith("missing pod web-0: ImagePullBackOff for ")
    assert line.endswith("no tag \\u6771")


def test_a_name_outside_the_code_page_is_escaped(run, api):
    add_member(api, "a", "büro-東")

    assert "büro-\\u6771" in run("status").stdout
    assert json.loads(run("status", "-ojson").stdout)["members"][0]["hostname"] == "büro-東"


def test_a_refused_connection_is_named(run, write):
    path = write(cluster={"server": f"https://127.0.0.1:{free_port()}"})

    result = run("status", "--kubeconfig", path)

    assert result.returncode == 3
    assert result.stderr.endswith(": connection refused\n")


def test_watch_follows_changes_until_ctrl_c(spawn, api):
    add_member(api, "a")
    watch = spawn("-m", "lease_identity", "status", "--watch", "-oname")
    watch.wait_for_output("a\n")
    add_member(api, "b")
    watch.wait_for_output("b\n")

    assert (watch.press_ctrl_c(), watch.output, watch.log) == (0, "a\nb\n", "")


def test_watch_in_a_console(windows, settings, api):
    add_member(api, "first")
    controller, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 120))
    command = windows.command("lease-identity.exe", "status", "--watch", env=settings)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    process = subprocess.Popen(["setsid", "--ctty", *command], **streams)
    os.close(device)
    try:
        console = Terminal(process, controller)
        wait_until(lambda: "first" in console.text)
        add_member(api, "second")
        wait_until(lambda: "second" in console.text)
        os.write(controller, b"\x03")
        assert console.wait_exit() == 0
    finally:
        process.kill()
        process.wait()
        os.close(controller)


def test_a_closed_pipe_is_not_a_wrong_count(windows, settings, api):
    add_member(api, "a")
    program = """
import os, subprocess
out, into = os.pipe()
os.close(out)
print(subprocess.call(["lease-identity", "status"], stdout=into))
"""
    result = windows.run("python.exe", "-c", program, env=settings)

    assert (result.stdout, result.stderr) == ("141\n", "")


def test_the_plugin_and_its_completion_have_the_names_that_kubectl_runs(windows, settings, api):
    add_member(api, "a")

    result = windows.run("kubectl-lease_identity.exe", "-oname", "--expected=2", env=settings)
    offered = windows.run("kubectl_complete-lease_identity.exe", "--output=j")

    assert (result.stdout, result.returncode) == ("a\n", 1)
    assert offered.stdout == "json\n:4\n"


@pytest.mark.parametrize(
    "command",
    [["demo"], ["run", "--socket=s"], ["observe", "--socket=s"], ["exec", "--key=k", "--", "cmd"]],
)
def test_what_needs_unix_says_so_in_one_line(command, run):
    result = run(*command)

    [line] = result.stderr.splitlines()
    assert "needs Linux or macOS" in line
    assert (result.returncode, result.stdout) == (2, "")
