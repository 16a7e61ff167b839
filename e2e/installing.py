"""Applies a kustomization for as long as some tests need it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.kubectl import kubectl
from e2e.waiting import wait_for
from e2e.workload import Workload

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def installed(folder: str, *workloads: Workload) -> Iterator[None]:
    kustomization = f"--kustomize={ROOT / folder}"
    try:
        # A Deployment that breaks the Pod Security level causes only a warning.
        kubectl("apply", kustomization, "--warnings-as-errors")
        for workload in workloads:
            wait_for(workload.is_rolled_out, True)
        yield
    finally:
        kubectl("delete", kustomization, "--ignore-not-found", "--wait=false")
