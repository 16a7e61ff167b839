"""Tests of the whole cluster. They have their own control plane, with no other test's Leases."""

import itertools

import pytest

from tests.support.api import AdminApi
from tests.support.plane import audited_plane
from tests.support.workloads import RESOURCES

_NUMBERS = itertools.count()  # Short random names could repeat, and namespaces are not deleted.


@pytest.fixture(scope="session")
def control_plane():
    with audited_plane() as plane:
        yield plane


@pytest.fixture
def team(api, launcher):
    """`team("shop")` is a new namespace whose name starts so. All are emptied afterwards."""
    made = [api]

    def new(name: str) -> AdminApi:
        made.append(other := api.in_namespace(f"{name}-{next(_NUMBERS):04}"))
        other.create_namespace()
        return other

    yield new
    launcher.kill_all()
    for each in made:
        each.call("DELETE", each.leases_path)
        each.call("DELETE", f"/api/v1/namespaces/{each.namespace}/pods", {"gracePeriodSeconds": 0})
        for resource in RESOURCES:
            each.call("DELETE", f"/apis/apps/v1/namespaces/{each.namespace}/{resource}")
