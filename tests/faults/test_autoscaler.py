"""A group that an autoscaler has grown to 20, under a real Prometheus."""

import sys
import time

from tests.monitoring.prometheus import scraping
from tests.support.waiting import wait_for_value
from tests.support.workloads import Workload

# One process holds all these Leases, because 20 processes would starve the other tests.
MEMBERS = """
import contextlib, signal, sys
from lease_identity import Identity
with contextlib.ExitStack() as stack:
    for _ in range(int(sys.argv[1])):
        stack.enter_context(Identity.from_env())
    signal.pause()
"""


def test_17_of_20_killed_fires_members_missing(api, launcher, start, tmp_path):
    def members(count):
        settings = {"NAMESPACE": api.namespace, "GROUP": "web", "RENEW_INTERVAL": "1s"}
        env = {f"LEASE_IDENTITY_{name}": value for name, value in settings.items()}
        env["KUBECONFIG"] = api.plane.kubeconfig
        return launcher.spawn([sys.executable, "-c", MEMBERS, count], env)

    workload = Workload(api, "web", 3)
    members(3)
    operator = start(all_groups=True, renew_interval="1s").wait_ready()
    with scraping([operator.address], tmp_path) as prometheus:

        def live():
            return prometheus.values('group:lease_identity_live:max{lease_group="web"}')

        wait_for_value(live, [3])
        wait_for_value(prometheus.firing, {})
        began = time.time()
        workload.scale(20)
        doomed = members(17)
        wait_for_value(live, [20])
        assert prometheus.fired_since(began) == set()

        doomed.kill()
        summary = f"{api.namespace}/web has 3 live of 20 expected members."
        wait_for_value(prometheus.firing, {"LeaseIdentityMembersMissing": summary})
