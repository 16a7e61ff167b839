"""The component, the runbooks and the scrape configurations agree with the rule file."""

import os
import re
import subprocess

import yaml

from lease_identity.local.binaries import find_binaries
from tests.monitoring import sources
from tests.monitoring.promtool import promtool


def test_the_prometheusrule_is_the_rule_file():
    resource = yaml.safe_load((sources.COMPONENT / "prometheusrule.yaml").read_text())
    assert resource["spec"] == sources.rule_file(), f"run {sources.COMPONENT}/generate.sh"


def test_the_podmonitor_finds_every_shipped_pod(tmp_path):
    manifests = os.path.relpath(sources.ROOT / "manifests", tmp_path)
    overlay = {
        "resources": [manifests],
        "components": [f"{manifests}/components/{name}" for name in ("apiservers", "monitoring")],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    built = subprocess.check_output([find_binaries().kubectl, "kustomize", tmp_path])
    by_kind = {}
    for resource in yaml.safe_load_all(built):
        by_kind.setdefault(resource["kind"], []).append(resource)

    [monitor], [rule] = by_kind["PodMonitor"], by_kind["PrometheusRule"]
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    assert rule["metadata"]["namespace"] == monitor["metadata"]["namespace"]
    assert len(by_kind["Deployment"]) == 2
    for deployment in by_kind["Deployment"]:
        pod = deployment["spec"]["template"]
        labels = pod["metadata"]["labels"]
        assert deployment["metadata"]["namespace"] == monitor["metadata"]["namespace"]
        assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
        assert labels[monitor["spec"]["jobLabel"]] == "lease-identity"
        assert endpoint["port"] in [port["name"] for port in pod["spec"]["containers"][0]["ports"]]


def test_each_alert_has_a_true_row_and_a_runbook_with_commands():
    page = sources.RUNBOOKS.read_text()
    sections = dict(re.findall(r"^## (LeaseIdentity\w+)\n(.*?)(?=^## )", page, re.M | re.S))
    rows = re.findall(r"^\| \[(\w+)\]\(#(\w+)\) \| (\w+) \| .* \| (.+) \|$", page, re.M)

    assert list(sections) == list(sources.alerts())
    for (name, rule), row in zip(sources.alerts().items(), rows, strict=True):
        short, anchor = name.removeprefix("LeaseIdentity"), name.lower()
        assert row == (short, anchor, rule["labels"]["severity"], rule.get("for", "at once"))
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{anchor}"
        assert "```sh" in sections[name]


def test_the_documented_scrape_configurations_are_valid(tmp_path):
    (tmp_path / "rules.yaml").symlink_to(sources.RULES)
    in_cluster, static = sources.documented_configs()
    # Debian builds Prometheus without Kubernetes discovery, so its promtool refuses this key.
    del in_cluster["scrape_configs"][0]["kubernetes_sd_configs"]
    for config in (in_cluster, static):
        assert config["scrape_configs"][0]["job_name"] == "lease-identity"
        (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
        promtool("check", "config", tmp_path / "prometheus.yaml")
