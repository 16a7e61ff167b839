"""Leases that other software renews, ten times more slowly than we do."""

import contextlib
import http.client
import threading

from tests.faults.fleet import WITNESS, let_it_last
from tests.faults.member import DURATION, INTERVAL
from tests.faults.outages import apiserver_killed
from tests.support.leases import seconds_ago
from tests.support.waiting import wait_for_value, wait_until

SLOW_INTERVAL = 10
SLOW_DURATION = 30


@contextlib.contextmanager
def slow_holder(api, *, behind=0, **fields):
    """Like a holder built on client-go: one PUT per interval, and no retry in between."""
    name = api.create_lease(age=behind, duration=SLOW_DURATION, **fields)["metadata"]["name"]
    stop, renewals = threading.Event(), []

    def renew():
        while not stop.wait(SLOW_INTERVAL):
            with contextlib.suppress(OSError, http.client.HTTPException):
                if (lease := api.request("GET", path := f"{api.leases_path}/{name}"))[0] == 200:
                    lease[1]["spec"]["renewTime"] = seconds_ago(behind)
                    renewals.append(api.request("PUT", path, lease[1])[0])

    thread = threading.Thread(target=renew)
    thread.start()
    try:
        yield name, lambda: renewals.count(200)
    finally:
        stop.set()
        thread.join()


def start_run(start):
    return start("run", renew_interval=f"{INTERVAL:g}s", lease_duration=f"{DURATION:g}s")


def collected(api, name):
    return [event for event in api.audit(verb="delete", name=name) if event.status == 200]


def test_a_slow_holder_survives_an_outage_of_almost_its_duration(api, start, fleet):
    run = start_run(start).wait_ready()
    with slow_holder(api) as (name, renewals):
        with apiserver_killed(fleet):
            let_it_last(SLOW_DURATION + 0.5)  # It has just missed its third renewal.
        run.wait_ready()
        wait_until(lambda: renewals() or collected(api, name), 2 * SLOW_INTERVAL)
    assert not collected(api, name)


def test_a_slow_holder_with_a_clock_two_hours_behind_is_not_collected(api, start):
    start_run(start).wait_ready()
    stated = {"lease-identity/renew-interval": f"{SLOW_INTERVAL}s"}
    with slow_holder(api, behind=7200, annotations=stated) as (name, renewals):
        abandoned = api.create_lease(age=7200, duration=SLOW_DURATION)["metadata"]["name"]
        wait_until(lambda: collected(api, abandoned), 2 * WITNESS)
        wait_until(lambda: renewals() >= 2 or collected(api, name), 3 * SLOW_INTERVAL)
    assert not collected(api, name)


def test_a_released_lease_is_not_live(api, start, cli):
    run = start_run(start).wait_ready()
    stated = {"lease-identity/renew-interval": "1m"}
    name = api.create_lease(annotations=stated)["metadata"]["name"]
    wait_for_value(lambda: run.metric("leases", state="live"), 2)

    api.patch_lease(name, {"spec": {"holderIdentity": ""}})
    run.wait_for_log("it was released")
    assert (run.metric("leases", state="live"), run.metric("leases", state="stale")) == (1, 1)
    assert cli("status", expected=2).returncode == 1
