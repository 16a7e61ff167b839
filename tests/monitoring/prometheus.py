"""A real Prometheus with the documented configuration and the shipped rules, only faster."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import yaml

from tests.monitoring import sources
from tests.monitoring.server import get, serving

SPEEDUP = 30

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\b(\d+)([smhd])\b")


def sped_up(text: str) -> str:
    return _DURATION.sub(lambda m: f"{int(m[1]) * _SECONDS[m[2]] * 1000 // SPEEDUP}ms", text)


class Prometheus:
    def __init__(self, address: str) -> None:
        self.address = address

    def get(self, path: str, parameters: dict[str, str] | None = None) -> Any:
        status, body = self.request(f"/api/v1/{path}?{urlencode(parameters or {})}")
        assert status == 200, body
        return json.loads(body)["data"]

    def request(self, path: str) -> tuple[int, str]:
        return get(self.address, path)

    def values(self, query: str) -> list[float]:
        return [float(each["value"][1]) for each in self.get("query", {"query": query})["result"]]

    def firing_alerts(self) -> list[dict]:
        return [alert for alert in self.get("alerts")["alerts"] if alert["state"] == "firing"]

    def firing(self) -> dict[str, str]:
        """The summary of each alert that is firing."""
        return {
            alert["labels"]["alertname"]: alert["annotations"]["summary"]
            for alert in self.firing_alerts()
        }

    def rule_errors(self) -> dict[str, str]:
        """The rules whose last evaluation failed."""
        rules = [rule for group in self.get("rules")["groups"] for rule in group["rules"]]
        return {rule["name"]: rule["lastError"] for rule in rules if rule.get("lastError")}

    def fired_since(self, moment: float) -> set[str]:
        history = self.get("query", {"query": 'ALERTS{alertstate="firing"}[1h]'})["result"]
        return {each["metric"]["alertname"] for each in history if each["values"][-1][0] > moment}


def scraping(
    targets: list[str], folder: Path, labels: dict[str, str] | None = None
) -> contextlib.AbstractContextManager[Prometheus]:
    (folder / "rules.yaml").write_text(sped_up(sources.RULES.read_text()))
    return running(_config(targets, labels or {}), folder)


@contextlib.contextmanager
def running(config: str, folder: Path) -> Iterator[Prometheus]:
    (folder / "prometheus.yaml").write_text(config)
    with serving(
        "prometheus",
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--scrape.discovery-reload-interval=100ms",
        "--rules.alert.resend-delay=1s",
    ) as address:
        yield Prometheus(address)


class PodPort(NamedTuple):
    """One port of one container."""

    namespace: str
    pod: str
    labels: dict[str, str]
    name: str
    address: str


def in_cluster_config(ports: list[PodPort]) -> dict[str, Any]:
    """The documented configuration for a cluster, in which discovery has found these ports.

    Debian builds Prometheus without Kubernetes discovery, so static targets get its labels.
    """
    config = sources.documented_configs()[0]
    for job in config["scrape_configs"]:
        assert job.pop("kubernetes_sd_configs") == [{"role": "pod"}]
        job["static_configs"] = [{"targets": [p.address], "labels": _meta(p)} for p in ports]
    return config


def _meta(port: PodPort) -> dict[str, str]:
    meta = {"namespace": port.namespace, "pod_name": port.pod, "pod_container_port_name": port.name}
    for key, value in port.labels.items():
        name = re.sub(r"\W", "_", key)
        meta |= {f"pod_label_{name}": value, f"pod_labelpresent_{name}": "true"}
    return {f"__meta_kubernetes_{key}": value for key, value in meta.items()}


def _config(targets: list[str], labels: dict[str, str]) -> str:
    [config] = [
        c for c in sources.documented_configs() if "static_configs" in c["scrape_configs"][0]
    ]
    config["scrape_configs"][0]["static_configs"] = [{"targets": targets, "labels": labels}]
    return sped_up(yaml.safe_dump(config))
