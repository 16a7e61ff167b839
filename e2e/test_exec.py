"""manifests/examples/exec, at the default timings."""

import pytest

from e2e.handovers import exec_installation, gaps, restart, runs, schedulers
from e2e.kubectl import names
from e2e.permissions import granted, on_leases


def test_one_command_runs_at_a_time_through_a_rolling_restart(
    capsys: pytest.CaptureFixture[str],
) -> None:
    with exec_installation():
        assert len(runs()) == 1
        old = names(schedulers.pods())

        restart()

        with capsys.disabled():
            print("\nseconds with no command:", *(f"{each:.2f}" for each in gaps()))
        assert min(gaps()) > 0
        tokens = [each.token for each in runs()]
        assert tokens == sorted(set(tokens))
        assert runs()[-1].pod not in old
        assert set(schedulers.restarts().values()) == {0}
        assert len(schedulers.leases("scheduler")) == 3  # The old pods have released theirs.
        permissions = granted(schedulers.namespace, "scheduler", schedulers.namespace)
        assert permissions == on_leases("get", "list", "watch", "create", "update", "delete")
