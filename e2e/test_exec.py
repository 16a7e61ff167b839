"""manifests/examples/exec, at the default timings."""

from collections.abc import Iterator

import pytest

from e2e.handovers import exec_installation, gaps, restart, runs, schedulers, wait_until_settled
from e2e.kubectl import KubectlError, names
from e2e.waiting import wait_for


@pytest.fixture(scope="module", autouse=True)
def installation() -> Iterator[None]:
    with exec_installation():
        yield


def check_one_at_a_time() -> None:
    assert min(gaps()) > 0
    tokens = [each.token for each in runs()]
    assert tokens == sorted(set(tokens))


def test_one_command_runs_at_a_time_through_a_rolling_restart(
    capsys: pytest.CaptureFixture[str],
) -> None:
    assert len(runs()) == 1
    old = names(schedulers.pods())

    restart()

    with capsys.disabled():
        print("\nseconds with no command:", *(f"{each:.2f}" for each in gaps()))
    check_one_at_a_time()
    assert runs()[-1].pod not in old
    assert set(schedulers.restarts().values()) == {0}
    assert len(schedulers.leases("scheduler")) == 3  # The old pods have released theirs.
    with pytest.raises(KubectlError, match="Policy 'lease-identity-holder'"):
        account = f"--as=system:serviceaccount:{schedulers.namespace}:scheduler"
        schedulers.kubectl("delete", "lease", "scheduler.owners", "--dry-run=server", account)


def test_one_command_runs_at_a_time_through_a_crash_loop_and_its_rollback() -> None:
    schedulers.kubectl("set", "env", "deployment/scheduler", "CRASH=yes")
    wait_for(lambda: sum(schedulers.restarts().values()) >= 3, True)

    schedulers.kubectl("rollout", "undo", "deployment/scheduler")
    wait_until_settled()

    check_one_at_a_time()
