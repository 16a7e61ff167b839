"""The monitoring files that the project ships."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from tests.recipes.page import blocks

ROOT = Path(__file__).parents[2]
RULES = ROOT / "manifests/monitoring/rules.yaml"
DASHBOARD = ROOT / "manifests/monitoring/dashboard.json"
COMPONENT = ROOT / "manifests/components/monitoring"
CHART_FILES = ROOT / "manifests/chart/files"
RUNBOOKS = ROOT / "docs/alerts.md"
METRICS_DOC = ROOT / "docs/metrics.md"
CONTRIBUTORS_DOC = ROOT / "docs/contributing/monitoring.md"

# The rules use it for an alert that has no other namespace.
INSTALL_NAMESPACE = "kube-apiserver-lease"
# What the examples in the docs set.
EXAMPLE_NAMESPACE = "platform"
EXAMPLE_URL = "https://git.example.com/lease-identity/docs/alerts.md"


@functools.cache  # Parsing is slow, and each scenario needs it. Do not change the result.
def rule_file() -> dict[str, Any]:
    return yaml.safe_load(RULES.read_text())


def rules() -> list[dict[str, Any]]:
    return [rule for group in rule_file()["groups"] for rule in group["rules"]]


def alerts() -> dict[str, dict[str, Any]]:
    return {rule["alert"]: rule for rule in rules() if "alert" in rule}


def recorded() -> set[str]:
    return {rule["record"] for rule in rules() if "record" in rule}


def dashboard() -> dict[str, Any]:
    return json.loads(DASHBOARD.read_text())


def code_blocks(page: Path, language: str) -> list[str]:
    return [each.text for each in blocks(page) if each.language == language]


def documented(page: Path, key: str) -> list[dict[str, Any]]:
    """The page's YAML examples that have this key."""
    return [block for block in map(yaml.safe_load, code_blocks(page, "yaml")) if key in block]


def documented_configs() -> list[dict[str, Any]]:
    """The Prometheus configurations that the docs offer: in a cluster, and outside of one."""
    return documented(METRICS_DOC, "scrape_configs")


def run_documented_sed(folder: Path) -> Path:
    """Write the rule file for EXAMPLE_NAMESPACE and EXAMPLE_URL, as the docs say."""
    [command] = [block for block in code_blocks(RUNBOOKS, "sh") if block.startswith("sed ")]
    (folder / "manifests").symlink_to(ROOT / "manifests")
    subprocess.run(["sh", "-c", command], cwd=folder, check=True)
    return folder / "rules.yaml"
