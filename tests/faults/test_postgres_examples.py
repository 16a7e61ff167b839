"""The examples that write to a database, with a real PostgreSQL."""

import re
import subprocess
import sys
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.faults.hosts import said
from tests.support.postgres import create_database, running_postgres
from tests.support.waiting import wait_for_value, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
DAY = "2030-01-31"


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database(postgres, namespace):
    return create_database(postgres, namespace)


@pytest.fixture
def rows(database):
    with psycopg.connect(database, autocommit=True) as db:
        yield lambda query, *values: db.execute(query, values).fetchall()


@pytest.fixture
def run(api, launcher, hosts, database):
    """`run(name, *arguments)` starts an example. `change` is code that first changes `example`."""
    env = {"KUBECONFIG": api.plane.kubeconfig, "DATABASE_URL": database}

    def run(name, *arguments, change=None):
        program, more = EXAMPLES / f"{name}.py", {}
        if change is not None:
            start = f"sys.path.append({str(EXAMPLES)!r})\nimport datetime, {name} as example\n"
            end = "\nexample.main(*map(datetime.date.fromisoformat, sys.argv[1:-1]), sys.argv[-1])"
            program = hosts.write(f"copy_{len(launcher.instances)}.py", start, *change, end)
            more = {"WHERE": "{}", "GO_ON": hosts.folder / "go-on"}
        command = [sys.executable, "-B", program, *arguments, api.namespace]
        return launcher.spawn(command, env | more)

    return run


@pytest.fixture
def freeze_before_commit(database, rows, hosts):
    """Let a process finish its work, and freeze it between its write to a table and its commit."""

    def freeze(process, table):
        with psycopg.connect(database) as db:
            db.execute(f"LOCK TABLE {table}")
            hosts.go_on()
            waiting = "SELECT pid FROM pg_locks WHERE relation = %s::regclass AND NOT granted"
            wait_until(lambda: rows(waiting, table))
            process.pause()
            wait_for_value(psutil.Process(process.pid).status, psutil.STATUS_STOPPED)

    return freeze


# fenced_write.py

ONE_ACCOUNT = "example.ACCOUNTS = ['alice']\n"
NO_FENCE = "example.fence = lambda db, claim: None\n"
LATE = 666
# The first piece of work is in progress while the test freezes the process.
SLOW_WORK = f"""
def next_amount(account):
    say("working")
    wait_for_the_test()
    example.next_amount = usual
    return {LATE}

usual, example.next_amount = example.next_amount, next_amount
"""
ENDLESS_WORK = "example.next_amount = lambda account: (say('working'), time.sleep(600))\n"


def tokens_by_account(rows):
    """In the order of the writes."""
    return dict(rows("SELECT account, array_agg(token ORDER BY id) FROM entries GROUP BY account"))


def test_the_lines_of_its_threads_stay_whole():
    program = """
import threading, fenced_write
for _ in range(3):
    threading.Thread(target=lambda: [fenced_write.say("ours") for _ in range(20_000)]).start()
"""
    output = subprocess.check_output([sys.executable, "-Bc", program], cwd=EXAMPLES, text=True)

    assert set(output.splitlines()) == {"ours"}


def test_the_fenced_accounts_move_to_the_next_copy(run, rows):
    first = run("fenced_write")
    for account in ("alice:", "bob:", "carol:"):
        said(first, account)
    wait_until(lambda: len(tokens_by_account(rows)) == 3)
    second = run("fenced_write")
    assert first.terminate() == 0
    # Not from the table, to which the second copy may already have written.
    last = max(map(int, re.findall(r"with the token (\d+)", first.output)))

    wait_until(lambda: all(each[-1] > last for each in tokens_by_account(rows).values()))

    assert second.terminate() == 0
    assert all(tokens == sorted(tokens) for tokens in tokens_by_account(rows).values())
    assert "Traceback" not in first.log + second.log


@pytest.mark.parametrize("fenced", [True, False], ids=["fenced", "control-without-the-fence"])
def test_a_frozen_owner_makes_no_accepted_write_after_it_continues(run, rows, hosts, fenced):
    common = [ONE_ACCOUNT, "" if fenced else NO_FENCE]
    old = run("fenced_write", change=[*common, SLOW_WORK])
    said(old, "working")
    old.pause()
    # The new owner has written no entry yet. So only its first call of `fence` protects it.
    said(run("fenced_write", change=[*common, ENDLESS_WORK]), "working")

    hosts.go_on()
    old.resume()
    late = "SELECT 1 FROM entries WHERE amount = %s"
    wait_until(lambda: "is refused" in old.output or rows(late, LATE))

    assert old.terminate() == 0
    assert len(rows(late, LATE)) == (0 if fenced else 1)


def test_an_owner_that_is_frozen_with_the_fence_locked_neither_blocks_nor_commits(
    run, rows, freeze_before_commit
):
    old = run("fenced_write", change=[ONE_ACCOUNT, SLOW_WORK])
    said(old, "working")

    freeze_before_commit(old, "entries")
    run("fenced_write", change=[ONE_ACCOUNT])
    wait_until(lambda: tokens_by_account(rows))
    old.resume()

    old.wait_for_log("the task for the key .alice. failed")
    assert old.terminate() == 0
    assert rows("SELECT 1 FROM entries WHERE amount = %s", LATE) == []


# nightly_job.py

NO_RECORD = "example.is_finished = lambda db, day: False\n"
SLOW_REPORT = "example.make_report = lambda day: wait_for_the_test() or 'late'\n"
REPORTS = "SELECT body FROM reports ORDER BY day"
REPORT = (f"All was well on {DAY}.",)


def test_three_copies_of_the_nightly_job_do_it_once(run, rows):
    copies = [run("nightly_job", DAY) for _ in range(3)]

    assert [each.wait_exit(60) for each in copies] == [0, 0, 0]
    outputs = sorted(each.output.strip() for each in copies)
    assert outputs == ["already finished", "already finished", "making the report"]
    assert rows(REPORTS) == [REPORT]

    assert run("nightly_job", "2030-02-01").wait_exit() == 0
    assert rows(REPORTS) == [REPORT, ("All was well on 2030-02-01.",)]


def test_with_only_a_claim_each_copy_does_the_nightly_job(run):
    copies = [run("nightly_job", DAY, change=[NO_RECORD]) for _ in range(3)]

    assert [each.wait_exit(60) for each in copies] == [0, 0, 0]
    assert [each.output.strip() for each in copies] == ["making the report"] * 3


def test_the_next_copy_does_the_job_of_one_that_is_killed_or_frozen(run, rows, hosts):
    killed = run("nightly_job", DAY, change=[SLOW_REPORT])
    said(killed, "making")
    paused = run("nightly_job", DAY, change=[SLOW_REPORT])
    killed.kill()
    said(paused, "making")
    paused.pause()

    assert run("nightly_job", DAY).wait_exit() == 0
    hosts.go_on()
    paused.resume()

    assert paused.wait_exit() == 0
    assert rows(REPORTS) == [REPORT]


def test_a_copy_that_is_frozen_before_its_commit_does_not_block_the_job(
    run, rows, freeze_before_commit
):
    old = run("nightly_job", DAY, change=[SLOW_REPORT])
    said(old, "making")

    freeze_before_commit(old, "reports")
    assert run("nightly_job", DAY).wait_exit() == 0
    old.resume()

    old.wait_exit()
    assert rows(REPORTS) == [REPORT]
