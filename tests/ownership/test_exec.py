"""`exec` with a healthy API. The commands themselves record when they run."""

import json
import os
import pty
import re
import signal
import sys

import psutil
import pytest

from tests.support.command import run_cli
from tests.support.jobs import KEY, WITH_DEFAULT_SIGNALS, Jobs, pids, signals_of, survivors
from tests.support.ports import free_port
from tests.support.programs import require_linux, require_unshare
from tests.support.waiting import wait_for_value, wait_until

INTERVAL = 2  # So that a busy machine loses no claim.


@pytest.fixture
def jobs(api, launcher, tmp_path):
    jobs = Jobs(api, launcher, tmp_path, INTERVAL)
    yield jobs
    if jobs.spans():
        jobs.check()


def in_a_shell(script):
    """A prefix. In the script, "$@" is `exec`."""
    return ["sh", "-c", script, "sh"]


def is_wanted(api, job):
    report = api.get_lease(job.lease_name)["metadata"]["annotations"]["lease-identity/keys"]
    return json.loads(report).get("held")


# The command


@pytest.mark.parametrize(
    ("command", "status", "problem"),
    [
        (["no-such-program"], 127, "it was not found"),
        ([__file__], 126, "it is not an executable file"),
        ([], 2, "the command is missing"),
    ],
)
def test_a_command_that_cannot_run_fails_before_the_api_is_needed(command, status, problem):
    result = run_cli("exec", "--", *command, key="k")

    [line] = result.stderr.splitlines()
    assert (result.returncode, problem in line) == (status, True)


def test_it_exits_with_the_status_of_the_command_and_releases_its_lease(api, jobs, tmp_path):
    (broken := tmp_path / "broken").write_text("#!/no/such/interpreter\n")
    broken.chmod(0o755)

    commands = [["true"], ["sh", "-c", "exit 7"], ["sh", "-c", "kill -KILL $$"], [broken]]
    runs = [jobs.exec(*command, key=number) for number, command in enumerate(commands)]

    assert [each.wait_exit() for each in runs] == [0, 7, 137, 127]
    assert re.search("ERROR +cannot run .*: No such file", runs[-1].log)
    assert api.lease_names("web") == set()


def test_the_command_gets_our_streams_and_arguments(jobs, tmp_path):
    script = 'cat; cat <&5; echo problem >&2; printf "%s|" "$@" >&6'
    arguments = ["--help", "-n=x", "--", "", "a b", os.fsdecode(b"\xff")]
    (tmp_path / "in").write_text("from a file\n")
    prefix = in_a_shell(f'echo from a pipe | "$@" 5<{tmp_path}/in 6>{tmp_path}/out')

    job = jobs.exec("sh", "-c", script, "sh", *arguments, prefix=prefix)

    assert (job.wait_exit(), job.output) == (0, "from a pipe\nfrom a file\n")
    assert "problem" in job.log.splitlines()
    assert (tmp_path / "out").read_bytes() == b"--help|-n=x|--||a b|\xff|"


def test_closed_streams_stay_closed_and_no_file_of_ours_leaks(jobs):
    count_open = "import os; os._exit(sum(os.path.exists(f'/dev/fd/{n}') for n in range(100)))"
    flags = {"grpc_listen": f"127.0.0.1:{free_port()}", "prefix": in_a_shell('"$@" <&- >&- 2>&-')}

    assert jobs.exec(sys.executable, "-S", "-c", count_open, **flags).wait_exit() == 0


def test_the_environment_gains_only_the_token(jobs):
    require_linux("the environment as it was given")
    prefix = ["env", "-i", f"PATH={os.defpath}", "A=b=c"]

    job = jobs.exec("env", prefix=prefix, grpc_listen=f"127.0.0.1:{free_port()}")

    assert job.wait_exit() == 0
    token = job.wait_for_log(r"the token (\d+)")[1]
    assert {*job.output.split()} == {*prefix[2:], f"LEASE_FENCING_TOKEN={token}"}


def test_the_plugin_runs_it_with_flags_first_and_no_dashes(api, jobs, launcher):
    variables = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}"}  # noqa: PTH120
    flags = ["-n", api.namespace, f"--kubeconfig={api.plane.kubeconfig}", "--group=web"]
    words = [
        api.plane.kubectl,
        "lease-identity",
        *flags,
        "exec",
        "--key",
        "k",
        "echo",
        "-n=a",
        "-h",
    ]

    job = launcher.spawn(words, variables)

    assert (job.wait_exit(), job.output) == (0, "-n=a -h\n")


# Signals


def test_signals_reach_the_command_once_and_it_decides_when_to_exit(jobs):
    job = jobs.run_job()
    [pid], [guardian] = pids("started", job), psutil.Process(job.pid).children()
    names = ["SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH", "SIGINT", "SIGQUIT", "SIGTERM"]

    for count, name in enumerate(names, 1):
        guardian.send_signal(signal.Signals[name])  # As systemd does.
        job.send_signal(signal.Signals[name])
        wait_for_value(lambda: signals_of(pid, job), names[:count])

    assert job.wait_exit() == 3
    assert signals_of(pid, job) == names


def test_an_ignored_signal_stays_ignored(jobs):
    script = "kill -INT $$; kill -HUP $$; echo alive"

    job = jobs.exec("sh", "-c", script, prefix=in_a_shell('trap "" INT HUP; exec "$@"'))

    assert (job.wait_exit(), job.output) == (0, "alive\n")


def test_the_command_reads_a_terminal_and_gets_its_ctrl_c(jobs):
    controller, device = pty.openpty()
    log_in = (
        "import os, sys, fcntl, termios; os.setsid(); os.dup2(os.open(sys.argv[1], os.O_RDWR), 0)\n"
        "fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[2], sys.argv[2:])"
    )
    prefix = [*WITH_DEFAULT_SIGNALS, sys.executable, "-c", log_in, os.ttyname(device)]
    # The shell runs its trap only after `cat` has ended, so Ctrl-C must reach both.
    job = jobs.exec("sh", "-c", "trap 'exit 5' INT; test -t 0 && cat", prefix=prefix)
    with open(controller, "wb", buffering=0) as keyboard, open(device):  # noqa: PTH123
        keyboard.write(b"typed\n")
        wait_for_value(lambda: job.output, "typed\n")
        keyboard.write(b"\x03")
        assert job.wait_exit() == 5


def test_a_signal_ends_the_start_at_once(jobs, tmp_path):
    os.mkfifo(kubeconfig := tmp_path / "kubeconfig")
    job = jobs.exec("true", kubeconfig=kubeconfig)
    with kubeconfig.open("w"):  # Now it is reading.
        assert job.terminate() == 143


# Several members


def test_the_command_keeps_its_key_through_a_join_until_it_and_its_children_end(api, jobs):
    require_linux("following a detached child")
    lowest, middle, highest = jobs.ids_by_rank(3)
    first = jobs.run_job("parent", stable_id=lowest)
    second, third = (jobs.start_job(stable_id=each) for each in (middle, highest))
    jobs.wait_until_in_roster(second, third)
    wait_until(lambda: is_wanted(api, first))

    third.send_signal(signal.SIGUSR1)  # It is meant for a command, and there is none.
    assert (third.terminate(), third.output) == (143, "")
    jobs.wait_until_running(first)
    assert (second.output, "got" in first.output, len(pids("started", first))) == ("", False, 1)

    assert first.terminate() == 3
    assert signals_of(pids("detached", first)[0], first) == ["SIGTERM"]
    assert survivors(first) == []
    jobs.wait_until_running(second)


def test_each_key_has_its_own_command_beside_a_python_member(api, jobs):
    lowest, middle, highest = jobs.ids_by_rank(3)
    first = jobs.run_job(stable_id=lowest)
    others = [jobs.start_job(key=key) for key in ("a/b", "東")]
    for each in others:
        wait_until(lambda each=each: pids("started", each))
    member = jobs.start("tasks", stable_id=middle)

    wait_until(lambda: len(jobs.keys_of(member) or ()) == 79)  # Every key but the command's.
    assert first.terminate() == 3
    jobs.wait_until_running(member, key=KEY)
    jobs.run_job(stable_id=highest)

    assert [len(survivors(each)) for each in others] == [1, 1]
    assert ["got" in each.output for each in others] == [False, False]


# Deaths


@pytest.mark.parametrize("victim", ["exec", "guardian"])
def test_nothing_runs_on_after_a_kill(jobs, victim):
    require_linux("following a detached child")
    job = jobs.run_job("stubborn", "parent")
    [guardian] = psutil.Process(job.pid).children()

    os.kill(job.pid if victim == "exec" else guardian.pid, signal.SIGKILL)

    assert job.wait_exit() == (-signal.SIGKILL if victim == "exec" else 137)
    wait_for_value(lambda: survivors(job), [])
    assert "got" not in job.output


def test_as_pid_1_it_reaps_orphans_and_obeys_sigterm(jobs):
    # `sleep` stands for what `kubectl exec` leaves behind.
    script = in_a_shell('sleep 240 & exec "$@"')
    prefix = [*require_unshare("--pid", "--kill-child", "--mount-proc"), *script]
    job = jobs.start_job(prefix=prefix)
    jobs.wait_until_running(job)
    [init] = psutil.Process(job.pid).children()
    [orphan] = (each for each in init.children() if each.name() == "sleep")

    orphan.kill()

    wait_until(lambda: not orphan.is_running())
    init.terminate()
    assert job.wait_exit() == 3
