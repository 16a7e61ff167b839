"""What the suite does directly on the node, without using the API."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from e2e.kubectl import Object, api_is_ready
from e2e.waiting import wait_for


def run(*command: str, check: bool = True) -> str:
    prefix = shlex.split(os.environ["E2E_NODE"])
    return subprocess.run(
        [*prefix, *command], stdout=subprocess.PIPE, text=True, timeout=30, check=check
    ).stdout


def scrape(pod: Object) -> str:
    """A pod's metrics, or an empty string if it does not answer. Works without the apiserver."""
    if not (address := pod["status"].get("podIP")):
        return ""
    containers = [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]
    ports = [port for container in containers for port in container.get("ports", ())]
    (port,) = (each["containerPort"] for each in ports if each["name"].endswith("metrics"))
    url = f"http://{address}:{port}/metrics"
    options = ["--silent", "--fail", "--noproxy", "*", "--connect-timeout", "1", "--max-time", "5"]
    return run("curl", *options, url, check=False)


def kill_container(status: Object, signal: str = "SIGKILL") -> None:
    container = status["containerID"].removeprefix("containerd://")
    run("ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={signal}", container)


@contextmanager
def apiserver_stopped() -> Iterator[None]:
    """Freeze the apiserver, then kill it so that the node restarts it.

    Clients then see requests that hang, refused connections, and a server that is starting.
    """
    listener = run("ss", "--no-header", "--listening", "--tcp", "--processes", "sport = :6443")
    (pid,) = set(re.findall(r'"kube-apiserver",pid=(\d+)', listener))
    run("sh", "-c", f"kill -STOP {pid}")
    try:
        yield
    finally:
        run("sh", "-c", f"kill -KILL {pid}")
        wait_for(api_is_ready, True)
