"""Accesses the cluster with kubectl, as a user does."""

import json
import subprocess
from typing import Any

Object = dict[str, Any]


class KubectlError(Exception):
    pass


def kubectl(*args: str) -> str:
    result = subprocess.run(["kubectl", *args], capture_output=True, text=True, timeout=150)
    if result.returncode != 0:
        raise KubectlError(f"kubectl {' '.join(args)}: {result.stderr}")
    return result.stdout


def items(*args: str) -> list[Object]:
    return json.loads(kubectl("get", *args, "--output=json"))["items"]


def names(objects: list[Object]) -> set[str]:
    return {each["metadata"]["name"] for each in objects}


def api_is_ready() -> bool:
    try:
        return kubectl("get", "--raw=/readyz", "--request-timeout=2s") == "ok"
    except KubectlError:
        return False
