"""The sidecar for one pod, or why it can have none.

The policies in manifests/components/injection and injection-check say the same in CEL, with the
same words. tests/inject/test_policy.py holds them equal.
"""

import itertools
import re
from typing import Any

from lease_identity.inject.settings import OWN_FLAGS, InjectSettings
from lease_identity.lease import naming
from lease_identity.lease.lease import Json
from lease_identity.pods.rules.status import image_tag

INJECT_LABEL = "lease-identity/inject"
_SIDECAR = "lease-identity"
_OS_LABEL = "kubernetes.io/os"
_PORT = 11965
_IMAGE_USER = 10001
_PROBE = re.compile(r"|none|(https?|tcp|grpcs?)://\S+")
_QUOTED = r""""[^"]*"|'[^']*'"""

TOKEN_VOLUME: Json = {
    "name": "lease-identity-token",
    "projected": {
        "sources": [
            # With exactly this value, the token lasts a year, and so outlasts an outage.
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt"}},
        ]
    },
}
_ENV = {
    "LEASE_IDENTITY_NAMESPACE": "metadata.namespace",
    "LEASE_IDENTITY_POD": "metadata.name",
    "LEASE_IDENTITY_POD_UID": "metadata.uid",
    "LEASE_IDENTITY_HOSTNAME": "spec.nodeName",
    "POD_IP": "status.podIP",
}


class Refusal(Exception):
    """Why a pod cannot get the sidecar."""


def asks_for_sidecar(owner: Json, pod: Json) -> bool:
    """`owner` is the workload, or the pod itself."""
    wish = _metadata(pod, "labels", INJECT_LABEL)
    if wish is None and _metadata(owner, "labels", INJECT_LABEL) not in (None, "false"):
        raise Refusal(
            f"the label {INJECT_LABEL} is only on the workload; put it on the pod template"
        )
    if wish not in (None, "true", "false"):
        raise Refusal(f'the label {INJECT_LABEL} must be "true" or "false"')
    return wish == "true"


def sidecar_for(pod: Json, settings: InjectSettings) -> Json:
    spec = pod["spec"]
    group = _metadata(pod, "labels", naming.POD_GROUP_LABEL) or ""
    if not naming.is_group(group):
        raise Refusal(
            f"the pod needs the label {naming.POD_GROUP_LABEL}, with a name of lower-case "
            "letters, digits, '-' and '.'"
        )
    if "windows" in (_map(spec, "os").get("name"), _map(spec, "nodeSelector").get(_OS_LABEL)):
        raise Refusal("the sidecar runs only on Linux")
    others = _other_containers(spec)
    server = _server(pod, group)
    probe = _probe_args(pod, server)
    port = _free_port(pod, group, others, server)
    extra_args = [*settings.extra_args, *_annotated_args(pod)]
    has_ca = any(arg.startswith("--probe-ca") for arg in extra_args)
    if probe and re.match("--probe=(https|grpcs):", probe[0]) and not has_ca:
        probe.insert(1, "--probe-insecure")  # As for the kubelet: no certificate has the pod's IP.
    version = _version(pod, server)
    # A pod that runs as root would pass that on, and runAsNonRoot would stop the sidecar.
    is_root = _map(spec, "securityContext").get("runAsUser") == 0
    return {
        "name": _SIDECAR,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "restartPolicy": "Always",  # It starts before the server, and does not keep a Job alive.
        "args": [
            "hold",
            f"--group={group}",
            f"--container={_SIDECAR}",
            f"--server-container={server['name']}",
            f"--listen=:{port}",
            *([f"--data=version={_literal(version)}"] if version else []),
            *probe,
            *extra_args,
        ],
        "env": [
            {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
            for name, path in _ENV.items()
        ],
        "ports": [{"name": "lease-metrics", "containerPort": port}],
        "startupProbe": {
            "httpGet": {"path": "/startupz", "port": port},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 86400,  # It needs the API, so it must outlast an outage.
        },
        # No readiness probe: an API outage would remove the server from its Service.
        "livenessProbe": {"httpGet": {"path": "/livez", "port": port}, "timeoutSeconds": 5},
        "resources": {"requests": settings.requests, "limits": settings.limits},
        "securityContext": {
            "runAsNonRoot": True,
            **({"runAsUser": _IMAGE_USER} if is_root else {}),
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {
                "name": TOKEN_VOLUME["name"],
                "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount",
                "readOnly": True,
            }
        ],
    }


def _other_containers(spec: Json) -> list[Json]:
    """All but the sidecar of an earlier injection."""
    others = [
        each
        for each in _list(spec, "initContainers")
        if not (each["name"] == _SIDECAR and "hold" in _list(each, "args"))
    ] + _list(spec, "containers")
    for each in others:
        command = _list(each, "command")
        is_ours = re.search("lease[-_]identity", f"{each.get('image')}{command}")
        if each["name"] == _SIDECAR or (is_ours and "hold" in command + _list(each, "args")):
            raise Refusal(
                f"the pod already has its own sidecar, or a container named {_SIDECAR}; "
                f"remove it, or the label {INJECT_LABEL}"
            )
    return others


def _server(pod: Json, group: str) -> Json:
    """We do not guess. If we chose a proxy, the tag of its image could open a gate too early."""
    containers: list[Json] = pod["spec"]["containers"]
    name = _annotation(pod, "server-container")
    if name is None:
        name = _metadata(pod, "annotations", "kubectl.kubernetes.io/default-container")
    if name is None:
        name = containers[0]["name"] if len(containers) == 1 else group
    for each in containers:
        if each["name"] == name:
            return each
    raise Refusal(
        "it is not clear which container is the server; "
        "give its name in the annotation lease-identity/server-container"
    )


def _version(pod: Json, server: Json) -> str | None:
    """Two pods with the tag `latest` may run different versions."""
    if (version := _annotation(pod, "version")) is not None:
        return version
    tag = image_tag(server.get("image") or "")
    return None if tag == "latest" else tag


def _probe_args(pod: Json, server: Json) -> list[str]:
    if not _PROBE.fullmatch(chosen := _annotation(pod, "probe") or ""):
        raise Refusal(
            'the annotation lease-identity/probe must be "none", '
            "or a URL that starts with http, https, tcp, grpc or grpcs"
        )
    if chosen:
        return [] if chosen == "none" else [f"--probe={chosen}"]
    readiness = _map(server, "readinessProbe")
    if readiness.get("exec") is not None:
        raise Refusal(
            "the sidecar cannot run the server's exec probe; "
            'set the annotation lease-identity/probe to a URL, or to "none"'
        )
    scheme, action = _probe_action(server)
    if not action:
        return []
    if (port := _probed_port(server)) is None:
        raise Refusal("the server's readiness probe names a port that its container does not have")
    # The pod's IP may be IPv6, and `hold` accepts the brackets for IPv4 too.
    host = _literal(action.get("host") or "")
    host = "[$(POD_IP)]" if not host else f"[{host}]" if ":" in host else host
    path = action.get("path") or action.get("service") or ("/" if "http" in scheme else "")
    path = path and "/" + _literal(path).removeprefix("/")
    timeout = readiness.get("timeoutSeconds") or 1
    return [
        f"--probe={scheme}://{host}:{port}{path}",
        *([f"--probe-timeout={timeout}s"] if timeout > 1 else []),
        *(
            _literal(f"--probe-header={each['name']}: {each.get('value') or ''}")
            for each in _list(action, "httpHeaders")
        ),
    ]


def _probe_action(server: Json) -> tuple[str, Json]:
    readiness = _map(server, "readinessProbe")
    if action := _map(readiness, "httpGet"):
        return (action.get("scheme") or "http").lower(), action
    if action := _map(readiness, "tcpSocket"):
        return "tcp", action
    return "grpc", _map(readiness, "grpc")


def _probed_port(server: Json) -> int | None:
    port = _probe_action(server)[1].get("port")
    if not isinstance(port, str):
        return port and int(port)
    named = (each for each in _list(server, "ports") if each.get("name") == port)
    return next((each["containerPort"] for each in named), None)


def _free_port(pod: Json, group: str, others: list[Json], server: Json) -> int:
    first = _PORT
    if (chosen := _annotation(pod, "port")) is not None:
        first = int(chosen) if re.fullmatch("[1-9][0-9]{3,4}", chosen) else 0
        if not 1024 <= first <= 65000:
            raise Refusal("the annotation lease-identity/port must be a number from 1024 to 65000")
    elif str(pod["spec"].get("hostNetwork") or "no").lower() not in ("no", "n", "off"):  # YAML 1.1
        # All groups on a node share its ports. CEL has no hash function, but it can do this.
        letters = "abcdefghijklmnopqrstuvwxyz0123456789-."
        weights = (place * (2 + letters.index(each)) for place, each in enumerate(group, 1))
        first = 12000 + sum(weights) % 1000
    taken = {port["containerPort"] for each in others for port in _list(each, "ports")}
    taken.add(_probed_port(server))
    return next(port for port in itertools.count(first) if port not in taken)


def _annotated_args(pod: Json) -> list[str]:
    """CEL has no shlex, so only quotes are special."""
    text = _annotation(pod, "args") or ""
    if not re.match("[\"']?-|$", text) or re.search("[\"']", re.sub(_QUOTED, "", text)):
        raise Refusal(
            "the annotation lease-identity/args must have flags as in a shell, "
            'such as --stats --data "note=a b"'
        )
    if OWN_FLAGS.search(re.sub("[\"']", "", text)):
        raise Refusal(
            "the annotation lease-identity/args has a flag that the injection sets itself; "
            "use the labels and the other annotations"
        )
    words = re.findall(rf"""(?:{_QUOTED}|[^ \t\n\f\r"'])+""", text)
    return [re.sub(_QUOTED, lambda part: part[0][1:-1], word) for word in words]


def _literal(text: str) -> str:
    """The kubelet expands $(NAME) in arguments."""
    return text.replace("$", "$$")


def _annotation(pod: Json, name: str) -> str | None:
    return _metadata(pod, "annotations", f"lease-identity/{name}")


def _metadata(owner: Json, kind: str, key: str) -> str | None:
    values = _map(_map(owner, "metadata"), kind)
    if key not in values:
        return None
    if not isinstance(value := values[key], str | None):  # YAML reads 2.10 as the number 2.1.
        raise Refusal(f"the value of {key} must be text; put it in quotes")
    return (value or "").strip()


def _map(parent: Json, key: str) -> Json:
    return parent.get(key) or {}


def _list(parent: Json, key: str) -> list[Any]:
    return [*(parent.get(key) or ())]
