"""Waits until the collectors have had time to delete a Lease."""

from tests.support.waiting import wait_until

LONG_AGO = 7200


def outlast_a_collection(api, **fields) -> None:
    """Return once a new, expired control Lease is gone. All older ones were judged before it."""
    control = api.create_lease(age=LONG_AGO, **fields)["metadata"]["name"]
    wait_until(lambda: api.get_lease(control) is None)


def name_of(lease: dict) -> str:
    return lease["metadata"]["name"]
