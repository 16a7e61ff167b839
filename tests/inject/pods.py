"""The table of pods, with what each must get. The policy and `inject` are both held to it."""

import copy

from lease_identity.inject.objects import Injector
from lease_identity.inject.settings import InjectSettings

IMAGE = "registry.example.com/lease-identity:9"
LABELS = {"lease-identity/group": "checkout", "lease-identity/inject": "true"}
DIGEST = "@sha256:" + "ab" * 32


def injected(document, **settings):
    Injector(InjectSettings(**{"image": IMAGE} | settings)).inject(
        result := copy.deepcopy(document)
    )
    return result


def sidecar_of(document):
    [sidecar] = (c for c in document["spec"]["initContainers"] if c["name"] == "lease-identity")
    return sidecar


def container(name="web", image="shop/web:2.1", **fields):
    return {"name": name, "image": image, **fields}


def pod(*containers, labels=LABELS, says=None, spec=None, **server):
    annotations = {
        key if "/" in key else f"lease-identity/{key}": value for key, value in (says or {}).items()
    }
    metadata = {"name": "web", "labels": labels} | ({"annotations": annotations} if says else {})
    spec = {"containers": [*containers] or [container(**server)], **(spec or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def ready(kind, port=8000, timeout=None, **action):
    probe = {kind: {"port": port, **action}} | ({"timeoutSeconds": timeout} if timeout else {})
    return {"readinessProbe": probe}


def ports(*numbers, **named):
    declared = [{"containerPort": number} for number in numbers]
    return {"ports": declared + [{"name": name, "containerPort": n} for name, n in named.items()]}


def workload(kind, of=None):
    template = {key: (of or pod())[key] for key in ("metadata", "spec")}
    selector = {"lease-identity/group": template["metadata"]["labels"].get("lease-identity/group")}
    version, spec = "apps/v1", {"selector": {"matchLabels": selector}, "template": template}
    if kind == "ReplicationController":
        version, spec["selector"] = "v1", selector
    elif kind in ("Job", "CronJob"):
        template["spec"] = template["spec"] | {"restartPolicy": "Never"}
        version, spec = "batch/v1", {"template": template}
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec}


KINDS = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"]
KINDS += ["Job", "CronJob"]

EXEC = {"readinessProbe": {"exec": {"command": ["true"]}}}
PROXY = container("proxy", "envoy:1.30", **ready("tcpSocket", 15000))
HEADERS = [{"name": "Host", "value": "shop.example"}, {"name": "X-Cost", "value": "$(POD_IP) $5"}]
PORT, VERSION, IP = "--listen=:11965", "--data=version=2.1", "[$(POD_IP)]"

# The arguments that follow --server-container.
INJECTED = {
    "no probe": (pod(), [PORT, VERSION]),
    "http": (
        pod(**ready("httpGet", path="/healthz?full=1")),
        [PORT, VERSION, f"--probe=http://{IP}:8000/healthz?full=1"],
    ),
    "http with no path": (pod(**ready("httpGet")), [PORT, VERSION, f"--probe=http://{IP}:8000/"]),
    "a path with no slash": (
        pod(**ready("httpGet", path="$(up)")),
        [PORT, VERSION, f"--probe=http://{IP}:8000/$$(up)"],
    ),
    "https, slow": (
        pod(**ready("httpGet", 8443, timeout=30, scheme="HTTPS")),
        [PORT, VERSION, f"--probe=https://{IP}:8443/", "--probe-insecure", "--probe-timeout=30s"],
    ),
    "tcp": (pod(**ready("tcpSocket")), [PORT, VERSION, f"--probe=tcp://{IP}:8000"]),
    "grpc": (pod(**ready("grpc")), [PORT, VERSION, f"--probe=grpc://{IP}:8000"]),
    "a grpc service": (
        pod(**ready("grpc", service="shop.Cart")),
        [PORT, VERSION, f"--probe=grpc://{IP}:8000/shop.Cart"],
    ),
    "headers": (
        pod(**ready("httpGet", httpHeaders=HEADERS)),
        [
            *(PORT, VERSION, f"--probe=http://{IP}:8000/"),
            *("--probe-header=Host: shop.example", "--probe-header=X-Cost: $$(POD_IP) $$5"),
        ],
    ),
    "a named port": (
        pod(**ready("tcpSocket", "admin"), **ports(80, web=8000, admin=9000)),
        [PORT, VERSION, f"--probe=tcp://{IP}:9000"],
    ),
    "a host": (
        pod(**ready("tcpSocket", host="::1")),
        [PORT, VERSION, "--probe=tcp://[::1]:8000"],
    ),
    "exec, and a URL": (
        pod(says={"probe": " grpcs://127.0.0.1:9\n"}, **EXEC),
        [PORT, VERSION, "--probe=grpcs://127.0.0.1:9", "--probe-insecure"],
    ),
    "exec, and none": (pod(says={"probe": "none"}, **EXEC), [PORT, VERSION]),
    "a CA": (
        pod(says={"args": "--probe-ca=/ca"}, **ready("httpGet", scheme="HTTPS")),
        [PORT, VERSION, f"--probe=https://{IP}:8000/", "--probe-ca=/ca"],
    ),
    "a named server": (pod(PROXY, container(), says={"server-container": "web"}), [PORT, VERSION]),
    "kubectl's default container": (
        pod(PROXY, container(), says={"kubectl.kubernetes.io/default-container": "web"}),
        [PORT, VERSION],
    ),
    "a server named like the group": (pod(PROXY, container("checkout")), [PORT, VERSION]),
    "a registry with a port": (pod(image="registry:5000/web:v3"), [PORT, "--data=version=v3"]),
    "the same, and no tag": (pod(image="registry:5000/web"), [PORT]),
    "a digest": (pod(image=f"web{DIGEST}"), [PORT]),
    "a tag and a digest": (pod(image=f"web:2.1{DIGEST}"), [PORT, VERSION]),
    "latest": (pod(image="web:latest"), [PORT]),
    "a version": (pod(says={"version": "2.10"}), [PORT, "--data=version=2.10"]),
    "no version": (pod(says={"version": ""}), [PORT]),
    "arguments": (
        pod(says={"args": """--stats\n--data "note=a b" --data=it='say "hi"' --hostname on\n"""}),
        [PORT, VERSION, "--stats", "--data", "note=a b", '--data=it=say "hi"', "--hostname", "on"],
    ),
    "hostNetwork": (
        pod(spec={"hostNetwork": True}, **ready("httpGet", host="127.0.0.1")),
        ["--listen=:12534", VERSION, "--probe=http://127.0.0.1:8000/"],
    ),
    "hostNetwork, and a port": (
        pod(spec={"hostNetwork": True}, says={"port": "9999"}),
        ["--listen=:9999", VERSION],
    ),
    "ports that are taken": (
        pod(
            **ports(11965),
            **ready("tcpSocket", 11967),
            spec={"initContainers": [container("setup", **ports(11966))]},
        ),
        ["--listen=:11968", VERSION, f"--probe=tcp://{IP}:11967"],
    ),
    "root": (pod(spec={"securityContext": {"runAsUser": 0}}), [PORT, VERSION]),
    "a Job's pod": (pod(spec={"restartPolicy": "Never"}), [PORT, VERSION]),
    "a server that is told to hold": (pod(args=["hold"]), [PORT, VERSION]),
    "volumes, and no token": (
        pod(spec={"volumes": [{"name": "a"}], "automountServiceAccountToken": False}),
        [PORT, VERSION],
    ),
}

OWN_SIDECAR = container("identity", IMAGE, args=["hold"], restartPolicy="Always")
# A part of the reason.
REFUSED = {
    "exec": (pod(**EXEC), "exec probe"),
    "no group": (pod(labels={"lease-identity/inject": "true"}), "needs the label"),
    "a bad group": (pod(labels=LABELS | {"lease-identity/group": "My_Shop"}), "lower-case"),
    "enabled": (pod(labels=LABELS | {"lease-identity/inject": "enabled"}), '"true" or "false"'),
    "windows": (pod(spec={"os": {"name": "windows"}}), "Linux"),
    "a windows node": (pod(spec={"nodeSelector": {"kubernetes.io/os": "windows"}}), "Linux"),
    "its own sidecar": (pod(spec={"initContainers": [OWN_SIDECAR]}), "its own sidecar"),
    "our name": (pod(name="lease-identity"), "container named"),
    "two containers": (pod(PROXY, container()), "which container"),
    "a wrong server": (pod(says={"server-container": "wbe"}), "which container"),
    "a bad URL": (pod(says={"probe": "/healthz"}), "or a URL"),
    "an unknown port": (pod(**ready("httpGet", "web")), "names a port"),
    "a low port": (pod(says={"port": "1000"}), "from 1024"),
    "a high port": (pod(says={"port": "99999"}), "from 1024"),
    "a JSON list": (pod(says={"args": '["--stats"]'}), "as in a shell"),
    "an open quote": (pod(says={"args": "--data 'a=b"}), "as in a shell"),
    "another group": (pod(says={"args": "--stats --group mail"}), "sets itself"),
    "another version": (pod(says={"args": "--data 'version=9'"}), "sets itself"),
}
