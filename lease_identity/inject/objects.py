"""Finds the pods in Kubernetes objects, and adds the sidecar to them, in place."""

import copy
from collections.abc import Mapping
from typing import Any

from ruamel.yaml.comments import CommentedBase, CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from lease_identity.inject.rules import (
    INJECT_LABEL,
    TOKEN_VOLUME,
    Refusal,
    asks_for_sidecar,
    sidecar_for,
)
from lease_identity.inject.settings import InjectSettings
from lease_identity.lease.lease import Json

_TEMPLATE = ("spec", "template")
# By API group and kind. Other software has a Job and a StatefulSet too.
_PATH_TO_POD: Mapping[tuple[str, str], tuple[str, ...]] = {
    ("", "Pod"): (),
    ("", "PodTemplate"): ("template",),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


class Injector:
    def __init__(self, settings: InjectSettings) -> None:
        self._settings = settings
        self.pods = 0  # Those that ask for the sidecar, even if they had it.
        self.warnings: list[str] = []

    def inject(self, document: Any, list_of: tuple[str, str] = ("", "")) -> bool:
        """Whether it has changed. Raises `Refusal`, with the name of the object."""
        if not isinstance(document, dict):
            if _asks_somewhere(document):
                raise Refusal("this is not a Kubernetes object; for several objects, use a List")
            return False
        # The items of a PodList from the API have no kind of their own.
        group = str(document.get("apiVersion") or list_of[0]).rpartition("/")[0]
        kind = str(document.get("kind") or list_of[1])
        if kind.endswith("List") and isinstance(items := document.get("items"), list):
            of = f"{group}/", kind.removesuffix("List")
            return sum(self.inject(item, of) for item in items) > 0
        metadata = document.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        name = f"{kind or 'an object with no kind'}/{metadata.get('name', '')}".rstrip("/")
        if (path := _PATH_TO_POD.get((group, kind))) is None:
            if _asks_somewhere(document):
                self.warnings.append(f"{name} is not a built-in workload, so it got no sidecar")
            return False
        try:
            return self._inject_pod(document, path)
        except Refusal as refusal:
            raise Refusal(f"{name}: {refusal}") from None
        except (AttributeError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "a type is wrong"
            raise Refusal(f"{name}: this is not a valid pod: {cause}") from None

    def _inject_pod(self, owner: Json, path: tuple[str, ...]) -> bool:
        pod = owner
        for key in path:
            pod = pod.get(key) or {}
        if not asks_for_sidecar(owner, pod):
            return False
        self.pods += 1
        wanted = {"initContainers": sidecar_for(pod, self._settings), "volumes": TOKEN_VOLUME}
        spec = pod["spec"]
        missing = {key: each for key, each in wanted.items() if each not in (spec.get(key) or ())}
        for key, item in missing.items():
            _put(_own_list(owner, (*path, "spec"), key), item)
        return bool(missing)


def _asks_somewhere(value: Any) -> bool:
    """Whether it holds a pod template with the label. A Service may have the label too."""
    if isinstance(value, list):
        return any(map(_asks_somewhere, value))
    if not isinstance(value, dict):
        return False
    match value:
        case {"metadata": {"labels": {**labels}}, "spec": {"containers": _}}:
            return labels.get(INJECT_LABEL, "false") != "false"
    return _asks_somewhere([*value.values()])


def _own_list(parent: Any, path: tuple[str, ...], last: str) -> list[Any]:
    """The list at this path. What YAML shares through an anchor is copied, and not changed."""
    is_shared = False
    for key in (*path, last):
        if not (child := parent.get(key)):
            parent[key] = []
        elif isinstance(child, CommentedBase):
            is_merged = key not in dict(parent.non_merged_items())
            if is_shared := is_shared or is_merged or child.yaml_anchor() is not None:
                parent[key] = _without_anchor(child)
        parent = parent[key]
    items: list[Any] = parent
    return items


def _without_anchor(node: Any) -> Any:
    twin = CommentedMap(node.items()) if isinstance(node, dict) else CommentedSeq(node)
    for part in (node.ca, node.fa):  # Its comments, and its style.
        setattr(twin, part.attrib, copy.copy(part))
    return twin


def _put(items: list[Any], item: Json) -> None:
    for index, each in enumerate(items):
        if each["name"] == item["name"]:
            items[index] = _updated(each, item)
            return
    items.append(_updated(None, item))


def _updated(old: Any, new: Any) -> Any:
    """Equal to `new`. It keeps what it can of `old`, which may have comments."""
    if old == new:
        return old
    if isinstance(new, list):
        return [_updated(None, each) for each in new]
    if isinstance(new, str):
        # Kubernetes reads YAML 1.1, in which `on`, `no` and `1:30` are not text.
        is_safe = new.startswith(("--", "/")) or (len(new) > 3 and new[0].isalpha())
        return new if is_safe else DoubleQuotedScalarString(new)
    if not isinstance(new, dict):
        return new
    result = _without_anchor(old) if isinstance(old, CommentedMap) else {}
    for key in [key for key in result if key not in new]:
        del result[key]
    for key, value in new.items():
        result[key] = _updated(result.get(key), value)
    return result
