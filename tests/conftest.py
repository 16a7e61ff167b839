"""Fixtures for tests on a real control plane. A test that asks for none of them starts nothing.

A test that breaks the control plane needs its own: override `control_plane` in its module with a
fixture that yields from `audited_plane(...)`, and the other fixtures will use it.
"""

import shlex

import pytest

from tests.support.api import AdminApi, new_namespace_name
from tests.support.launcher import Launcher
from tests.support.plane import audited_plane

_LAUNCHER = pytest.StashKey[Launcher]()


@pytest.fixture(scope="session")
def control_plane():
    """Shared by all the tests that one worker runs."""
    with audited_plane() as plane:
        yield plane


@pytest.fixture
def api(control_plane) -> AdminApi:
    """An administrator's access to a fresh namespace."""
    api = AdminApi(control_plane, new_namespace_name())
    api.create_namespace()
    return api


@pytest.fixture
def namespace(api) -> str:
    return api.namespace


@pytest.fixture
def launcher(request, control_plane, namespace, tmp_path_factory):
    launcher = Launcher(control_plane.kubeconfig, namespace, tmp_path_factory.mktemp("instances"))
    request.node.stash[_LAUNCHER] = launcher
    yield launcher
    launcher.kill_all()


@pytest.fixture
def start(launcher):
    """`start("run", gc="off")` spawns an `Instance` in the test's namespace."""
    return launcher.start


@pytest.fixture
def cli(launcher):
    """`cli("status", output="json")` runs a command in the test's namespace, and waits."""
    return launcher.run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show what each instance printed when its test fails."""
    report = yield
    if report.failed and _LAUNCHER in item.stash:
        for instance in item.stash[_LAUNCHER].instances:
            printed = f"$ {shlex.join(instance.command)}\n{instance.output}{instance.log}"
            report.sections.append((repr(instance), printed))
    return report
