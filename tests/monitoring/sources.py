"""The monitoring files that the project ships."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[2]
RULES = ROOT / "manifests/monitoring/rules.yaml"
DASHBOARD = ROOT / "manifests/monitoring/dashboard.json"
COMPONENT = ROOT / "manifests/components/monitoring"
RUNBOOKS = ROOT / "docs/alerts.md"
METRICS_DOC = ROOT / "docs/metrics.md"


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
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def documented_configs() -> list[dict[str, Any]]:
    """The Prometheus configurations that the docs offer."""
    blocks = map(yaml.safe_load, code_blocks(METRICS_DOC, "yaml"))
    return [block for block in blocks if "scrape_configs" in block]
