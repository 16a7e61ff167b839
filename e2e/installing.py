"""Applies a kustomization for as long as some tests need it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from e2e.kubectl import kubectl
from e2e.waiting import wait_for
from e2e.workload import Workload

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def installed(folder: str, *workloads: Workload) -> Iterator[None]:
    """With the holder role, if the kustomization binds it."""
    binds_the_role = "name: lease-identity-holder\n" in kubectl("kustomize", str(ROOT / folder))
    with holder_role() if binds_the_role else nullcontext(), _applied(folder):
        for workload in workloads:
            wait_for(workload.is_rolled_out, True)
        yield


def holder_role() -> AbstractContextManager[None]:
    return _applied("manifests/components/holder-role")


@contextmanager
def _applied(folder: str) -> Iterator[None]:
    kustomization = f"--kustomize={ROOT / folder}"
    try:
        # A Deployment that breaks the Pod Security level causes only a warning.
        kubectl("apply", kustomization, "--warnings-as-errors")
        yield
    finally:
        kubectl("delete", kustomization, "--ignore-not-found", "--wait=false")
