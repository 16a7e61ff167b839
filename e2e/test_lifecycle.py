"""The count during restarts, crashes and scaling."""

from collections.abc import Iterator

import pytest

from e2e import node
from e2e.counting import count_stays_at_least
from e2e.installing import installed
from e2e.kubectl import names
from e2e.waiting import wait_for
from e2e.workload import Workload

operator = Workload("e2e-lifecycle")


@pytest.fixture(scope="module", autouse=True)
def installation() -> Iterator[None]:
    with installed("e2e/overlays/lifecycle", operator):
        yield


@pytest.fixture(autouse=True)
def three_members() -> None:
    scale_and_await_count(3)


def scale_and_await_count(replicas: int) -> None:
    operator.scale(replicas)
    wait_for(operator.is_rolled_out, True)
    # Do not wait here: a pod that is gone must have released its Lease, not left it to expire.
    assert len(operator.leases()) == replicas
    wait_for(lambda: operator.count("live"), [replicas] * replicas)
    wait_for(lambda: operator.metric("expected_members"), [replicas] * replicas)


def test_a_rolling_restart_replaces_every_lease_and_never_counts_below_three() -> None:
    before = names(operator.leases())
    with count_stays_at_least(3, operator):
        operator.kubectl("rollout", "restart", "deployment", operator.name)
        wait_for(operator.is_rolled_out, True)

    after = names(operator.leases())
    assert len(after) == 3
    assert not after & before
    wait_for(lambda: operator.count("live"), [3] * 3)


def test_a_killed_container_gets_a_new_lease_and_its_old_one_is_collected() -> None:
    pod = operator.pods()[0]

    def leases_of_pod() -> set[str]:
        name = pod["metadata"]["name"]
        return names([one for one in operator.leases() if one["metadata"]["labels"]["pod"] == name])

    def deletions() -> float:
        return sum(count or 0 for count in operator.metric("gc_deletions_total", result="deleted"))

    (old,) = leases_of_pod()
    node.kill_container(pod["status"]["containerStatuses"][0])

    wait_for(lambda: operator.count("stale").count(1) >= 2, True)
    assert old in leases_of_pod()
    wait_for(lambda: old in leases_of_pod(), False)
    wait_for(deletions, 1)
    wait_for(lambda: operator.count("live"), [3] * 3)
    assert len(leases_of_pod()) == 1
    assert sorted(operator.restarts().values()) == [0, 0, 1]


def test_the_count_follows_scaling_to_five_and_to_one() -> None:
    scale_and_await_count(5)
    scale_and_await_count(1)


def test_scaling_to_zero_and_back_leaves_nothing_behind() -> None:
    scale_and_await_count(0)
    scale_and_await_count(3)
