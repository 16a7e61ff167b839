import pytest

from tests.support.launcher import INTERVAL


@pytest.fixture
def where(api):
    """The keywords that every call of the library needs here."""
    return {
        "kubeconfig": api.plane.kubeconfig,
        "namespace": api.namespace,
        "renew_interval": INTERVAL,
    }
