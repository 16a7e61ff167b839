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
from e2e.installing import ROOT
from e2e.kubectl import KubectlError, Object, kubectl, names
from e2e.teams import IMAGE, Team
from e2e.waiting import wait_for
from e2e.workload import is_ready
from tests.inject.pods import container, pod, ready, workload
from tests.monitoring.sources import code_blocks
from tests.support.command import run_cli
from tests.support.manifests import CHART, helm
from tests.support.waiting import wait_until

PLATFORM, SHOP = "e2e-injection", "e2e-injection-shop"
web, store, agent, report = (Team.named(SHOP, name) for name in ("web", "store", "agent", "report"))

# Each listens only on the pod's IP, and exits at SIGTERM although it is process 1.
PRELUDE = "import os, signal; signal.signal(15, lambda *_: os._exit(0)); ip = os.environ['IP']\n"
HTTP_SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers['Host'] == 'shop.example' else 400)
        self.end_headers()
http.server.HTTPServer((ip, 8000), Handler).serve_forever()
"""
GRPC_SERVER = """
import concurrent.futures, grpc
from grpc_health.v1 import health, health_pb2_grpc
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
server.add_insecure_port(f'{ip}:8000')
server.start()
server.wait_for_termination()
"""


def manifest(team: Team, kind: str, program: str, says=None, spec=None, **server) -> Object:
    ip = {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    command = ["python", "-c", PRELUDE + program]
    group = {"lease-identity/group": team.name}
    template = pod(
        container("server", "shop:1", command=command, env=[ip], **server),
        labels=group | {"lease-identity/inject": "true"},
        says=says,
        spec={"automountServiceAccountToken": False, **(spec or {})},
    )
    return workload(kind, template) | {"metadata": {"name": team.name, "labels": group}}


def cli(command: str, team: Team, *flags: str) -> subprocess.CompletedProcess[str]:
    return run_cli(command, "-n", SHOP, team.name, *flags, kubeconfig=os.environ["KUBECONFIG"])


def members(team: Team) -> list[Object]:
    return json.loads(cli("status", team, "--output=json").stdout)["members"]


def live_versions(team: Team) -> list[str]:
    return sorted(each["data"]["version"] for each in members(team) if each["state"] == "live")


def is_injecting() -> bool:
    labels = "--labels=lease-identity/group=a,lease-identity/inject=true"
    try:
        return "hold" in web.kubectl("run", "a", "--image=a", labels, "--dry-run=server", "-ojson")
    except KubectlError:
        return False


@pytest.fixture(scope="module", autouse=True)
def platform() -> Iterator[None]:
    for tag in ("1", "2"):
        images = (f"docker.io/library/{name}" for name in (IMAGE, f"shop:{tag}"))
        node.run("ctr", "--namespace=k8s.io", "images", "tag", "--force", *images)
    values = {
        "image": {"tag": "dev"},
        "replicaCount": 1,
        "clusterWide": {"enabled": True},
        "injection": {"enabled": True, "image": {"tag": "dev-sidecar"}},
    }
    kubectl("create", "namespace", SHOP)
    helm(4, "install", "leases", CHART, "-n", PLATFORM, "--create-namespace", values=values)
    try:
        recipe = code_blocks(ROOT / "docs/recipes/add-a-team.md", "sh")
        [binding] = (block for block in recipe if "--clusterrole=lease-identity-holder" in block)
        subprocess.run(["sh", "-ec", binding.replace("shop", SHOP)], check=True)
        wait_for(is_injecting, True)
        yield
    finally:
        kubectl("delete", "namespace", SHOP, "--wait=false")
        helm(4, "uninstall", "leases", "-n", PLATFORM)
        kubectl("delete", "namespace", PLATFORM, "--wait=false")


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
    assert "holding" in report.kubectl("logs", "job/report", "--container=lease-identity")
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
