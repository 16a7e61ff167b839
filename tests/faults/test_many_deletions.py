"""A collector that is allowed more deletions at a time than the process has descriptors."""

import threading

from tests.faults.fleet import let_it_last
from tests.faults.injections import hold_until
from tests.support.collection import LONG_AGO
from tests.support.waiting import wait_for_value, wait_until

FILES = 64


def test_deletions_leave_descriptors_for_renewals(fleet, start):
    fleet.use_proxy()
    fleet.api.create_leases(FILES, age=LONG_AGO)
    delivered = threading.Event()

    with fleet.proxy.injecting(hold_until(delivered), "delete") as held:
        instance = start(
            prefix=["sh", "-c", f'ulimit -n {FILES} && exec "$@"', "sh"],
            kubeconfig=fleet.members[0].write_kubeconfig(),
            renew_interval="1s",
            gc_concurrency=256,
        )
        wait_until(lambda: held)
        let_it_last(0.3)
        delivered.set()

    wait_for_value(fleet.api.lease_names, {instance.lease_name})
    assert "open files" not in instance.log
    assert instance.log.count("at most 4 Leases at a time, not 256") == 1
