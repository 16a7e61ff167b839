"""`exec` during faults. The commands ignore SIGTERM, and themselves record when they run."""

import signal

import psutil
import pytest

from tests.faults.injections import cut_off
from tests.faults.member import INTERVAL
from tests.faults.outages import frozen
from tests.support.jobs import Jobs, pids, signals_of, survivors
from tests.support.records import write_record
from tests.support.waiting import wait_for_value, wait_until

WORST = ("stubborn", "parent")
SLOW = 2 * INTERVAL  # SIGKILL comes only a fifth of an interval before the key can move.


@pytest.fixture
def jobs(api, launcher, tmp_path):
    """After the test, the records must show one command at a time, and rising tokens."""
    jobs = Jobs(api, launcher, tmp_path, SLOW)
    yield jobs
    jobs.check()


def first_signals(job):
    """What the first command got, and what its child got."""
    return [signals_of(pids(word, job)[0], job) for word in ("started", "detached")]


def test_an_outage_stops_the_command_and_does_not_end_exec(api, jobs):
    first, second = jobs.run_job(*WORST), jobs.start_successor(*WORST)

    with frozen(api.plane.etcd_pid):  # The requests that wait here arrive late.
        first.wait_for_log("the command was stopped")
        assert survivors(first) + survivors(second) == []

    assert first_signals(first) == [["SIGTERM"]] * 2
    jobs.wait_until_running(first, second)


def test_a_member_that_is_cut_off_stops_in_time_and_runs_again_later(jobs, proxy, proxied):
    far, near = jobs.run_job(*WORST, kubeconfig=proxied), jobs.start_successor()

    with cut_off(proxy):
        jobs.wait_until_running(near)
        assert survivors(far) == []
    assert near.terminate() == 3

    jobs.wait_until_running(far)
    assert first_signals(far) == [["SIGTERM"]] * 2
    assert len(pids("started", far)) == 2


def test_a_deleted_lease_stops_the_command_before_its_key_moves(api, jobs):
    lower, higher = jobs.ids_by_rank(2)
    first = jobs.run_job(*WORST, stable_id=lower)
    second = jobs.start_successor(stable_id=higher)

    api.delete_lease(first.lease_name)

    jobs.wait_until_running(second)
    assert (survivors(first), first.running) == ([], True)
    assert first_signals(first) == [["SIGTERM"]] * 2


def test_the_command_stops_in_time_while_exec_is_frozen(jobs):
    first, second = jobs.run_job(*WORST), jobs.start_successor()

    with frozen(first.pid):
        jobs.wait_until_running(second)
        assert survivors(first) == []
    first.wait_for_log("the command was stopped")
    assert second.terminate() == 3

    jobs.wait_until_running(first)


def test_the_command_stops_in_time_although_its_guardian_was_frozen(jobs, proxy, proxied):
    far, near = jobs.run_job(*WORST, kubeconfig=proxied), jobs.start_successor()
    [guardian] = psutil.Process(far.pid).children()

    guardian.suspend()

    with cut_off(proxy):
        jobs.wait_until_running(near)
        assert survivors(far) == []


@pytest.mark.parametrize("victim", ["exec", "guardian"])
def test_another_member_goes_on_after_a_kill(jobs, victim):
    first, second = jobs.run_job(*WORST), jobs.start_successor()
    process = psutil.Process(first.pid)

    (process if victim == "exec" else process.children()[0]).kill()

    jobs.wait_until_running(second)
    assert survivors(first) == []


def test_the_kill_of_a_member_that_waits_is_not_counted_as_time_without_an_owner(api, jobs):
    running, waiting = jobs.run_job(), jobs.start_successor()
    before = running.metric("unowned_keys_seconds_total")

    waiting.kill()

    wait_until(lambda: waiting.lease_name not in str(api.get_lease("web.owners")))
    assert before is not None
    assert running.metric("unowned_keys_seconds_total") == before
    assert len(pids("started", running)) == 1


def test_a_refused_member_ends_its_command_before_the_key_moves(api, jobs):
    old = jobs.run_job(*WORST, data={"version": "1"})
    new = jobs.start_successor(data={"version": "2"})

    write_record(api, {"version": "2"})
    api.delete_lease(old.lease_name)  # Now it must join again.

    assert old.wait_exit() == 4
    assert survivors(old) == []
    assert first_signals(old) == [["SIGTERM"]] * 2
    jobs.wait_until_running(new)


def test_a_command_that_was_told_to_stop_is_not_started_again(jobs, proxy, proxied):
    job = jobs.run_job("stubborn", kubeconfig=proxied)
    [pid] = pids("started", job)
    for count in (1, 2):
        job.send_signal(signal.SIGTERM)
        wait_for_value(lambda: signals_of(pid, job), ["SIGTERM"] * count)

    with cut_off(proxy):
        wait_until(lambda: not survivors(job))

    assert (job.wait_exit(), pids("started", job)) == (137, [pid])


def test_a_signal_between_two_runs_ends_exec_although_the_api_is_gone(jobs, proxy, proxied):
    job = jobs.run_job(kubeconfig=proxied)

    with cut_off(proxy):
        job.wait_for_log("the command was stopped")
        assert job.terminate() == 143
