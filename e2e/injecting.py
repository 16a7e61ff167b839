"""An install with injection, and workloads that have nothing of ours but the two labels."""

from collections.abc import Iterator
from contextlib import contextmanager

from e2e import node
from e2e.installing import ROOT
from e2e.kubectl import KubectlError, Object, kubectl
from e2e.teams import IMAGE, Team
from e2e.waiting import wait_for
from tests.inject.pods import container, pod, workload
from tests.recipes.page import Recipe
from tests.support.manifests import CHART, helm

PLATFORM, SHOP = "e2e-injection", "e2e-injection-shop"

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


def is_injecting() -> bool:
    labels = "--labels=lease-identity/group=a,lease-identity/inject=true"
    try:
        return "hold" in kubectl(
            "run", "a", "-n", SHOP, "--image=a", labels, "--dry-run=server", "-ojson"
        )
    except KubectlError:
        return False


@contextmanager
def injection() -> Iterator[None]:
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
        Recipe("add-a-team", ROOT, SHOP).run("create rolebinding")
        wait_for(is_injecting, True)
        yield
    finally:
        kubectl("delete", "namespace", SHOP, "--wait=false")
        helm(4, "uninstall", "leases", "-n", PLATFORM)
        kubectl("delete", "namespace", PLATFORM, "--wait=false")
