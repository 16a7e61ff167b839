"""Teams join with two labels and one binding, as in docs/recipes/add-a-team.md.

The interval is the default, and the sidecar has the image target `sidecar`. The tests are the
steps of one story, so they run in order.
"""

import json
import os
import subprocess
from collections.abc import Iterator

import pytest

from e2e import node
from e2e.injecting import GRPC_SERVER, HTTP_SERVER, SHOP, injection, manifest
from e2e.kubectl import KubectlError, Object, names
from e2e.teams import Team
from e2e.waiting import wait_for
from e2e.workload import is_ready
from tests.inject.pods import ready
from tests.support.command import run_cli
from tests.support.waiting import wait_until

web, store, agent, report = (Team.named(SHOP, name) for name in ("web", "store", "agent", "report"))


def cli(command: str, team: Team, *flags: str) -> subprocess.CompletedProcess[str]:
    return run_cli(command, "-n", SHOP, team.name, *flags, kubeconfig=os.environ["KUBECONFIG"])


def members(team: Team) -> list[Object]:
    return json.loads(cli("status", team, "--output=json").stdout)["members"]


def live_versions(team: Team) -> list[str]:
    return sorted(each["data"]["version"] for each in members(team) if each["state"] == "live")


@pytest.fixture(scope="module", autouse=True)
def platform() -> Iterator[None]:
    with injection():
        yield


def test_each_kind_of_workload_joins() -> None:
    http = ready("httpGet", httpHeaders=[{"name": "Host", "value": "shop.example"}])
    deployment = manifest(web, "Deployment", HTTP_SERVER, **http)
    deployment["spec"]["replicas"] = 2
    stable = {"args": "--stable-id=$(LEASE_IDENTITY_POD)"}
    as_root_on_the_node = {"hostNetwork": True, "securityContext": {"runAsUser": 0}}
    web.apply(
        deployment,
        manifest(store, "StatefulSet", GRPC_SERVER, says=stable, **ready("grpc")),
        manifest(agent, "DaemonSet", HTTP_SERVER, spec=as_root_on_the_node, **ready("tcpSocket")),
        manifest(report, "Job", "import time; time.sleep(2)"),
    )

    for team, count in {web: 2, store: 1, agent: 1}.items():
        gate = cli("wait", team, "--all=version=1", "--expected=auto", "--timeout=55s")
        assert (gate.returncode, live_versions(team)) == (0, ["1"] * count)
        assert set(team.restarts().values()) == {0}
    print(cli("status", web, "--expected=auto").stdout)

    report.kubectl("wait", "job/report", "--for=condition=Complete", "--timeout=90s")
    assert "released Lease" in report.kubectl("logs", "job/report", "--container=lease-identity")
    assert members(report) == []
    with pytest.raises(KubectlError, match="No such file"):  # Only the sidecar has a token.
        web.kubectl("exec", "deployment/web", "-c", "server", "--", "ls", "/var/run/secrets")


def test_a_crash_of_the_server_is_seen_and_the_member_returns() -> None:
    [server] = agent.pods()[0]["status"]["containerStatuses"]
    node.kill_container(server)
    events = ("get", "events", "--field-selector=reason=MemberDown")
    wait_for(lambda: "exit code 137" in agent.kubectl(*events), True)
    wait_for(lambda: live_versions(agent), ["1"])


def test_a_new_image_shows_as_the_new_version() -> None:
    [before] = members(store)
    for target in ("deployment/web", "statefulset/store", "daemonset/agent"):
        web.kubectl("set", "image", target, "server=shop:2")
    for team, count in {web: 2, store: 1, agent: 1}.items():
        wait_for(lambda team=team: [each["version"] for each in members(team)], ["2"] * count)
    assert members(store)[0]["name"] == before["name"]  # The stable id.


def test_after_require_an_old_tag_starts_no_server() -> None:
    assert cli("require", web, "--at-least=version=2", "--timeout=55s").returncode == 0
    wait_for(web.is_rolled_out, True)
    serving = names(web.pods())
    web.kubectl("set", "image", "deployment/web", "server=shop:1")

    [name] = wait_until(lambda: names(web.pods()) - serving)
    # After a restart, the kubelet has had its chance to start the server.
    wait_for(lambda: web.restarts().get(f"{name}/lease-identity", 0) >= 1, True)
    [old] = (each for each in web.pods() if names([each]) == {name})
    [server] = old["status"]["containerStatuses"]
    assert ([*server["state"]], server["lastState"]) == (["waiting"], {})
    wait_for(lambda: f"missing pod {name}: Refused" in cli("status", web).stdout, True)
    assert names([each for each in web.pods() if is_ready(each)]) == serving

    # In a pod that exists, the kubelet would restart the server alone.
    with pytest.raises(KubectlError, match="replace the pod"):
        web.kubectl("set", "image", f"pod/{min(serving)}", "server=shop:1")

    web.kubectl("rollout", "undo", "deployment/web")
    wait_for(lambda: names(web.pods()), serving)
    assert live_versions(web) == ["2", "2"]
