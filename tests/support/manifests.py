"""The objects that kustomize and Helm make from `manifests/`."""

import functools
import json
import os
import subprocess
from pathlib import Path

import yaml

from lease_identity.local.binaries import find_binaries
from tests.support.conda_forge import find_program

MANIFESTS = Path(__file__).parents[2] / "manifests"
CHART = MANIFESTS / "chart"
HELM_MAJORS = (3, 4)


def write_overlay(folder: Path, components=(), transformers=(), base=MANIFESTS, **overlay) -> Path:
    """An overlay of `base`. Components and transformers are paths below `components/`."""
    manifests = os.path.relpath(MANIFESTS, folder)
    for field, paths in {"components": components, "transformers": transformers}.items():
        overlay[field] = [f"{manifests}/components/{path}" for path in paths]
    overlay["resources"] = [os.path.relpath(base, folder)]
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    return folder


def kustomize(folder: Path, components=(), **overlay) -> list[dict]:
    return build_overlay(write_overlay(folder, components, **overlay))


def build_overlay(folder: Path) -> list[dict]:
    return _objects(subprocess.check_output([find_binaries().kubectl, "kustomize", folder]))


class HelmError(Exception):
    pass


@functools.cache
def helm_program(major: int) -> Path:
    return find_program(f"helm-{major}", "helm")


def helm(major: int, *arguments: object, values: dict | None = None) -> str:
    command = [helm_program(major), *map(str, arguments), *(["--values=-"] if values else [])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def template(
    values=None, *flags, release="lease-identity", namespace="kube-apiserver-lease", major=4
) -> list[dict]:
    where = [f"--namespace={namespace}", "--kube-version=1.34.0"]
    return _objects(helm(major, "template", release, CHART, *where, *flags, values=values))


def only(objects: list[dict], kind: str) -> dict:
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def _objects(text: str | bytes) -> list[dict]:
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]
