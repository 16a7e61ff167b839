"""The suite needs KUBECONFIG, kubectl, E2E_NODE, and the images that `with-cluster` builds."""

import os
from collections.abc import Generator, Iterator

import pytest

from e2e import installing, node
from e2e.kubectl import KubectlError, items, kubectl, names
from e2e.timings import RENEW_INTERVAL


def pytest_addoption(parser: pytest.Parser) -> None:
    meaning = "in seconds, for the upgrade with Helm"
    parser.addoption("--renew-interval", type=int, default=RENEW_INTERVAL, help=meaning)


@pytest.fixture(scope="session", autouse=True)
def node_name() -> str:
    # The suite deletes namespaces and kills the apiserver, so it must never use a cluster by
    # accident.
    if not (os.environ.get("KUBECONFIG") and os.environ.get("E2E_NODE")):
        pytest.exit("run `make e2e`, or set KUBECONFIG and E2E_NODE for a throwaway cluster", 2)
    name = node.run("uname", "-n").strip()
    if names(items("nodes")) != {name}:
        pytest.exit(f"E2E_NODE reaches {name}, which is not the cluster's only node", 2)
    return name


@pytest.fixture(scope="module")
def holder_role() -> Iterator[None]:
    with installing.holder_role():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Attach the cluster's state to a failure, because the cluster is removed after the run."""
    report = yield
    if report.failed:
        try:
            report.sections.append(("cluster", describe_cluster()))
        except KubectlError as error:
            report.sections.append(("cluster", str(error)))
    return report


def describe_cluster() -> str:
    parts = [
        kubectl("get", "pods,leases", "--all-namespaces", "--request-timeout=10s"),
        kubectl("get", "events", "--all-namespaces", "--field-selector=type=Warning"),
    ]
    for pod in items("pods", "--all-namespaces", "--selector=app.kubernetes.io/name"):
        where = [f"--namespace={pod['metadata']['namespace']}", pod["metadata"]["name"]]
        try:
            parts.append(kubectl("logs", *where, "--all-containers", "--prefix", "--tail=25"))
        except KubectlError as error:
            parts.append(str(error))
    return "\n".join(parts)
