"""The recipes' Helm hook, a rollback and a crash. The interval is the default.

The tests are the steps of one story, so they run in order.
"""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from e2e import node
from e2e.kubectl import KubectlError, Object, kubectl, names
from e2e.teams import IMAGE, Team, account, pod_spec, server_of, sidecar_of
from e2e.waiting import polls, wait_for
from e2e.workload import is_ready
from tests.recipes.hooks import migration_with_hook
from tests.recipes.page import Recipe, runs
from tests.support.command import run_cli
from tests.support.manifests import helm
from tests.support.waiting import wait_until

team = Team.named("e2e-requirements", "checkout")
REASON = f"{team.namespace}/checkout: this member has version=1"


def release(command: str, *arguments: object) -> str:
    return helm(4, command, team.name, *arguments, "-n", team.namespace)


def cli(command: str, *flags: str) -> subprocess.CompletedProcess[str]:
    where = ("-n", team.namespace, team.name)
    return run_cli(command, *where, *flags, kubeconfig=os.environ["KUBECONFIG"])


def write_chart(folder: Path, version: int, *others: Object) -> Path:
    servers = team.manifest(2)
    (data,) = (each for each in sidecar_of(servers)["env"] if each["name"].endswith("_DATA"))
    data["value"] = f"version={version}"
    # A server with this file runs on after its pod is deleted, as if it had a long request.
    finish = ["sh", "-c", "while [ -e /tmp/busy ]; do sleep 0.2; done"]
    server_of(servers)["lifecycle"] = {"preStop": {"exec": {"command": finish}}}
    pod_spec(servers)["terminationGracePeriodSeconds"] = 240
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text(f"{{apiVersion: v2, name: team, version: {version}.0.0}}")
    (folder / "templates/all.yaml").write_text(yaml.safe_dump_all([*account(), servers, *others]))
    return folder


@pytest.fixture(scope="module", autouse=True)
def version_1(tmp_path_factory: pytest.TempPathFactory, holder_role: None) -> Iterator[None]:
    team.create_namespace()
    try:
        release("install", write_chart(tmp_path_factory.mktemp("chart"), 1))
        wait_for(live_versions, ["1", "1"])
        yield
    finally:
        kubectl("delete", "namespace", team.namespace, "--wait=false")


def live_versions() -> list[str]:
    members = json.loads(cli("status", "--output=json").stdout)["members"]
    return sorted(each["data"]["version"] for each in members if each["state"] == "live")


def gate_log(*flags: str) -> list[str]:
    with contextlib.suppress(KubectlError):  # It has not started yet.
        return team.kubectl("logs", "job/migration", "--container=gate", *flags).splitlines()
    return []


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


@contextlib.contextmanager
def watching_the_end_of(pod: str) -> Iterator[dict[str, float]]:
    """When each container ended, in whole seconds, and when the `pod` had ended in the API."""
    ends: dict[str, float] = {}
    command = ["kubectl", "get", "pod", pod, "-n", team.namespace, "--watch"]
    output = r'--output=jsonpath={.status}{"\n"}'

    def read(lines: Iterator[str]) -> None:
        for status in map(json.loads, lines):
            for each in (*status["initContainerStatuses"], *status["containerStatuses"]):
                if end := each["state"].get("terminated"):
                    ends.setdefault(each["name"], seconds(end["finishedAt"]))
            if status["phase"] in ("Succeeded", "Failed"):
                ends.setdefault("pod", time.time())

    with (
        subprocess.Popen([*command, output], stdout=subprocess.PIPE, text=True) as watch,
        ThreadPoolExecutor() as threads,
    ):
        reader = threads.submit(read, watch.stdout)
        try:
            yield ends
        finally:
            watch.terminate()
            reader.result()


@runs("gate-a-migration", "helm.sh/hook", "wait job/migration")
def test_the_hook_waits_for_an_old_pod_that_still_terminates(tmp_path, capsys) -> None:
    recipe = Recipe("gate-a-migration", tmp_path, team.namespace)
    *rbac, job = migration_with_hook(recipe, "helm.sh/hook")
    for container in (*pod_spec(job)["initContainers"], *pod_spec(job)["containers"]):
        container["image"] = IMAGE
    chart = write_chart(tmp_path, 2, *rbac, job)
    slow = min(names(team.pods()))
    in_server = ("exec", slow, "--container=server", "--")
    team.kubectl(*in_server, "touch", "/tmp/busy")

    with ThreadPoolExecutor() as threads, watching_the_end_of(slow) as ends:
        upgrade = threads.submit(release, "upgrade", chart, "--timeout=3m")
        wait_for(lambda: any(f"{slow}) has version=1" in line for line in gate_log()), True)
        team.kubectl("rollout", "status", "deployment/checkout")  # Kubernetes calls it complete.
        wait_for(live_versions, ["1", "2", "2"])
        wait_for(lambda: len(team.pods()), 3)
        for _ in polls(3):
            assert not upgrade.done()
        assert (ends, cli("require").stdout) == ({}, "")

        # The server may end before `rm` has reported its success.
        with contextlib.suppress(KubectlError):
            team.kubectl(*in_server, "rm", "/tmp/busy")
        upgrade.result()
        wait_until(lambda: "pod" in ends)

    log = gate_log("--timestamps")
    print(*log, sep="\n")
    opened = seconds(log[-1].split()[0])
    assert ends["server"] <= opened
    assert cli("require").stdout == "at-least version=2\n"
    assert "at-least version=2\n" in recipe.run("wait job/migration")
    assert "version 2" in team.kubectl("logs", "job/migration", "--container=migrate")
    with capsys.disabled():
        print(
            f"\nThe gate opened {opened - ends['pod']:.2f} s after the API showed the end of the "
            f"last old pod, and at most {opened - ends['identity']:.2f} s after its last container."
        )


def test_a_rollback_starts_no_old_server_and_says_why() -> None:
    wait_for(team.is_rolled_out, True)
    serving = team.pods()
    release("rollback")

    def old_pods() -> list[Object]:
        return [pod for pod in team.pods() if not names([pod]) <= names(serving)]

    (name,) = names(wait_until(old_pods))
    # After a restart, the kubelet has had its chance to start the server.
    wait_for(lambda: team.restarts().get(f"{name}/identity", 0) >= 1, True)
    described = team.kubectl("describe", "pod", name)
    assert REASON in described
    assert re.search(r"Exit Code: +4\n", described)
    status = cli("status").stdout
    assert re.search(rf"^missing pod {name}: Refused.*{REASON}", status, re.MULTILINE)
    assert "\nrequirements: at-least version=2\n" in status
    print(described, status, sep="\n")

    (old,) = old_pods()
    (server,) = old["status"]["containerStatuses"]
    assert ([*server["state"]], server["lastState"]) == (["waiting"], {})
    assert names([pod for pod in team.pods() if is_ready(pod)]) == names(serving)
    assert live_versions() == ["2", "2"]
    for pod in serving:
        node.run("curl", "-sf", "--noproxy", "*", f"http://{pod['status']['podIP']}:8000/healthz")


def test_the_rollback_completes_after_a_lift() -> None:
    assert cli("require", "--lift=version").returncode == 0
    wait_for(team.is_rolled_out, True)
    wait_for(live_versions, ["1", "1"])
    assert "requirements:" not in cli("status").stdout


@runs("why-a-member-crashed", "--previous")
def test_the_log_of_a_crashed_server_can_be_read(tmp_path) -> None:
    wait_for(lambda: len(team.pods()), 2)
    pod = team.pods()[0]
    name = pod["metadata"]["name"]
    url = f"http://{pod['status']['podIP']}:8000/last-request"
    node.run("curl", "-sf", "--noproxy", "*", url)
    node.kill_container(pod["status"]["containerStatuses"][0])
    wait_for(lambda: team.restarts()[f"{name}/server"], 1)

    recipe = Recipe("why-a-member-crashed", tmp_path, team.namespace)
    assert "GET /last-request" in recipe.run("--previous", POD=name)
