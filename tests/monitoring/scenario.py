"""A scenario of pods over time, turned into a file for `promtool test rules`.

In plain YAML, a scenario with three pods needs about sixty series, each with its own stale markers.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.monitoring import sources
from tests.monitoring.exports import OWN, Series
from tests.monitoring.promtool import promtool

PREFIX = "LeaseIdentity"
SCRAPE_SECONDS = 30

# From each minute on, what the pod exports.
Timeline = dict[float, Series]


@dataclass(frozen=True)
class Firing:
    alert: str
    minute: float
    summary: str
    group: str | None = OWN
    pod: str | None = None
    also: tuple[tuple[str, str], ...] = ()  # Other labels.
    namespace: str | None = None  # By default the group's; with no group, that of the install.
    until: float | None = None  # It fires without a break from `minute` to this one.

    def labels(self) -> dict[str, str]:
        labels = dict(self.also)
        if self.group is not None:
            labels["lease_namespace"], labels["lease_group"] = self.group.split("/")
        if self.pod is not None:
            labels |= _target(self.pod)
        default = labels.get("lease_namespace", sources.INSTALL_NAMESPACE)
        return labels | {"namespace": self.namespace or default}


@dataclass(frozen=True)
class Quiet:
    alert: str
    minute: float


@dataclass(frozen=True)
class Scenario:
    """Passes only if no alert but those in `firing` fires at any moment."""

    name: str
    minutes: int
    # The key is NAME, or NAMESPACE/NAME for a target that has the label `namespace`.
    # A target whose name begins with `host` has no label `pod`.
    pods: dict[str, Timeline]
    firing: list[Firing] = field(default_factory=list)
    quiet: list[Quiet] = field(default_factory=list)
    # Queries that yield one number at the end, once their labels are dropped.
    values: dict[str, float] = field(default_factory=dict)

    def check(self, folder: Path, rules: Path = sources.RULES) -> None:
        path = folder / "scenario.yaml"
        path.write_text(json.dumps(self._promtool_file(rules)))  # JSON is YAML, and faster.
        promtool("test", "rules", path)

    def _promtool_file(self, rules: Path) -> dict[str, Any]:
        return {
            "rule_files": [str(rules)],
            "evaluation_interval": sources.rule_file()["groups"][0]["interval"],
            "tests": [
                {
                    "name": self.name,
                    "interval": f"{SCRAPE_SECONDS}s",
                    "input_series": self._input(),
                    "alert_rule_test": self._alert_checks(),
                    "promql_expr_test": [
                        self._nothing_else_fired(),
                        *self._no_break_checks(),
                        *self._value_checks(),
                    ],
                }
            ],
        }

    def _input(self) -> list[dict[str, str]]:
        minutes = [second / 60 for second in range(0, self.minutes * 60 + 1, SCRAPE_SECONDS)]
        return [
            {
                "series": _as_scraped(name, _target(pod)),
                "values": _samples(name, timeline, minutes),
            }
            for pod, timeline in self.pods.items()
            for name in sorted({name for exported in timeline.values() for name in exported})
        ]

    def _alert_checks(self) -> list[dict[str, Any]]:
        expected = {(quiet.alert, quiet.minute): [] for quiet in self.quiet}
        for firing in self.firing:
            rule = sources.alerts()[PREFIX + firing.alert]
            expected.setdefault((firing.alert, firing.minute), []).append(
                {
                    "exp_labels": firing.labels() | rule["labels"],
                    "exp_annotations": rule["annotations"] | {"summary": firing.summary},
                }
            )
        return [
            {"alertname": PREFIX + alert, "eval_time": _time(minute), "exp_alerts": alerts}
            for (alert, minute), alerts in expected.items()
        ]

    def _nothing_else_fired(self) -> dict[str, Any]:
        fired = {_pairs({"alertname": PREFIX + f.alert} | f.labels()) for f in self.firing}
        ever = 'max_over_time(ALERTS{alertstate="firing"}[7d])'
        return {
            "expr": f"max without (alertstate, severity) ({ever})",
            "eval_time": _time(self.minutes),
            "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in sorted(fired)],
        }

    def _no_break_checks(self) -> list[dict[str, Any]]:
        def check(firing: Firing) -> dict[str, Any]:
            labels = {"alertname": PREFIX + firing.alert, "alertstate": "firing"} | firing.labels()
            seconds = round((firing.until - firing.minute) * 60)
            return {
                "expr": f"sum(count_over_time(ALERTS{{{_pairs(labels)}}}[{seconds + 1}s]))",
                "eval_time": _time(firing.until),
                "exp_samples": [{"labels": "{}", "value": seconds // SCRAPE_SECONDS + 1}],
            }

        return [check(firing) for firing in self.firing if firing.until is not None]

    def _value_checks(self) -> list[dict[str, Any]]:
        return [
            {
                "expr": f"round(sum({query}) * 1000)",
                "eval_time": _time(self.minutes),
                "exp_samples": [{"labels": "{}", "value": round(value * 1000)}],
            }
            for query, value in self.values.items()
        ]


def _target(pod: str) -> dict[str, str]:
    namespace, _, name = pod.rpartition("/")
    job = "lease-identity-sidecars" if name.startswith("sidecar") else "lease-identity"
    labels = {"job": job, "instance": f"{name}:8080"}
    labels |= {} if name.startswith("host") else {"pod": name}
    return labels | ({"namespace": namespace} if namespace else {})


def _as_scraped(series: str, target: dict[str, str]) -> str:
    if "pod" in target:
        series = re.sub(r"\bpod=", "exported_pod=", series)
    return series.replace("{", "{" + _pairs(target) + ",")


def _pairs(labels: dict[str, str]) -> str:
    return ",".join(f'{key}="{value}"' for key, value in labels.items())


def _time(minute: float) -> str:
    return f"{round(minute * 60)}s"


def _samples(name: str, timeline: Timeline, minutes: list[float]) -> str:
    samples, present = [], False
    for minute in minutes:
        start = max((start for start in timeline if start <= minute), default=None)
        value = timeline.get(start, {}).get(name)
        if value is None:
            # Prometheus marks a series stale at the first scrape that lacks it.
            samples.append("stale" if present else "_")
        else:
            samples.append(str(value(minute) if callable(value) else value))
        present = value is not None
    return " ".join(samples)
