"""Objects of many megabytes. They would fill the small etcd that the other tests share."""

import pytest

from tests.faults.test_workloads import expected
from tests.support.plane import audited_plane
from tests.support.waiting import wait_for_value
from tests.support.workloads import Workload


@pytest.fixture(scope="module")
def control_plane():
    with audited_plane() as plane:
        yield plane


def test_a_page_of_huge_leases_is_read_in_smaller_ones(api, start):
    api.create_leases(12, holder="x" * 2**20, age=120)
    instance = start("observe", renew_interval="5s").wait_ready()
    assert instance.metric("leases", state="stale") == 12
    assert not all("limit=500" in each.uri for each in api.audit(verb="list"))


def test_large_workloads_are_listed_in_smaller_pages_and_watched(api, start):
    for number in range(40):
        last = Workload(api, f"big-{number}", 2, annotations={"text": "x" * 220_000})
    instance = start("observe", all_groups=True, renew_interval="5s").wait_ready()
    wait_for_value(lambda: [expected(instance, group) for group in ("big-0", "big-9")], [2, 2])
    last.scale(3)
    wait_for_value(lambda: expected(instance, "big-39"), 3)
    assert "cannot read the workloads" not in instance.log
