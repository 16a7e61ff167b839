"""Each worker has one control plane. A test may break it, but must fix it before it ends."""

import json

import pytest
import yaml

from tests.faults.fleet import Fleet
from tests.faults.hosts import Hosts
from tests.faults.member import INTERVAL
from tests.faults.proxy import Proxy
from tests.support.certificates import Authority
from tests.support.owners import Owners
from tests.support.plane import audited_plane

_ETCD_QUOTA = 32 * 2**20  # Small enough to fill in a moment.


@pytest.fixture(scope="session")
def authority() -> Authority:
    return Authority("authority")


@pytest.fixture(scope="session")
def control_plane(authority, tmp_path_factory):
    ca_file = authority.save(tmp_path_factory.mktemp("authority") / "ca.crt")
    with audited_plane(
        apiserver_flags=[f"--client-ca-file={ca_file}"],
        etcd_flags=[f"--quota-backend-bytes={_ETCD_QUOTA}"],
    ) as plane:
        yield plane


@pytest.fixture
def proxy(control_plane, authority, tmp_path):
    with Proxy(control_plane, authority, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def proxied(api, proxy, tmp_path):
    """A kubeconfig for a process that reaches the API through the proxy."""
    config = yaml.safe_load(api.plane.kubeconfig.read_text())
    cluster = {"server": proxy.url, "certificate-authority": str(proxy.ca_file)}
    config["clusters"][0]["cluster"] = cluster
    (path := tmp_path / "proxied").write_text(json.dumps(config))
    return path


@pytest.fixture
def owners(api, launcher, tmp_path):
    """After the test, the records must show one owner for each key, and rising tokens."""
    owners = Owners(api, launcher, tmp_path, INTERVAL)
    yield owners
    owners.check()


@pytest.fixture
def hosts(api, launcher, tmp_path):
    return Hosts(api, launcher, tmp_path)


@pytest.fixture
def api_by_host_name(hosts, proxy):
    hosts.use_host_name(proxy)


@pytest.fixture
def fleet(api, launcher, proxy, tmp_path):
    """Not started yet.

    Its members connect directly to the apiserver, unless `use_proxy` is called.
    """
    fleet = Fleet(api, launcher, proxy, tmp_path)
    yield fleet
    launcher.kill_all()  # First, because a scrape may be waiting for a paused member.
    fleet.monitor.leave()
