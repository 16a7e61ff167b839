"""The copies, the runbooks and the scrape configurations agree with the rule file."""

import copy
import re

import pytest
import yaml
from cloudcoil.models.prometheus_operator import v1alpha1

from tests.monitoring import sources
from tests.monitoring.prometheus import in_cluster_config
from tests.monitoring.promtool import promtool
from tests.monitoring.schemas import check_schema


def test_the_prometheusrule_is_the_rule_file():
    resource = yaml.safe_load((sources.COMPONENT / "prometheusrule.yaml").read_text())
    assert resource["spec"] == sources.rule_file(), f"run {sources.COMPONENT}/generate.sh"


@pytest.mark.parametrize("original", [sources.RULES, sources.DASHBOARD], ids=lambda path: path.name)
def test_the_chart_has_a_copy(original):
    copied = sources.CHART_FILES / original.name
    assert copied.read_bytes() == original.read_bytes(), f"run {sources.COMPONENT}/generate.sh"


def test_no_label_is_a_template():
    """Some versions of Prometheus would not restore the alert's state after a restart."""
    assert [name for name, rule in sources.alerts().items() if "{{" in str(rule["labels"])] == []


def test_the_documented_sed_changes_the_namespace_and_the_url_and_nothing_else(tmp_path):
    written = sources.run_documented_sed(tmp_path)

    expected = copy.deepcopy(sources.rule_file())
    alerts = {rule["alert"]: rule for rule in expected["groups"][0]["rules"] if "alert" in rule}
    for name, rule in alerts.items():
        rule["annotations"]["runbook_url"] = f"{sources.EXAMPLE_URL}#{name.lower()}"
    for name in ("Down", "Incomplete", "ClockSkew"):
        rule = alerts[f"LeaseIdentity{name}"]
        before, after = rule["expr"].split(f'"namespace", "{sources.INSTALL_NAMESPACE}"')
        rule["expr"] = f'{before}"namespace", "{sources.EXAMPLE_NAMESPACE}"{after}'
    assert yaml.safe_load(written.read_text()) == expected
    assert sources.INSTALL_NAMESPACE not in written.read_text()
    promtool("check", "rules", "--lint-fatal", written)


def test_the_documented_alertmanagerconfig_is_valid():
    [config] = sources.documented(sources.RUNBOOKS, "kind")
    check_schema(v1alpha1.AlertmanagerConfig, config)


def test_the_dashboard_shows_every_job():
    panels = sources.dashboard()["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert queries
    assert [query for query in queries if re.search(r"\b(job|namespace) *[=!]", query)] == []


def test_each_alert_has_a_true_row_and_a_runbook_with_commands():
    page = sources.RUNBOOKS.read_text()
    sections = dict(re.findall(r"^## (LeaseIdentity\w+)\n(.*?)(?=^## )", page, re.M | re.S))
    rows = re.findall(r"^\| \[(\w+)\]\(#(\w+)\) \| (\w+) \| (.+) \|$", page, re.M)

    assert list(sections) == list(sources.alerts())
    for (name, rule), row in zip(sources.alerts().items(), rows, strict=True):
        short, anchor = name.removeprefix("LeaseIdentity"), name.lower()
        assert row == (short, anchor, rule["labels"]["severity"], rule.get("for", "at once"))
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{anchor}"
        assert rule["annotations"]["runbook_url"] == f"docs/alerts.md#{anchor}"
        assert "```sh" in sections[name]


def test_the_documented_scrape_configurations_are_valid(tmp_path):
    (tmp_path / "rules.yaml").symlink_to(sources.RULES)
    _, static = sources.documented_configs()
    for config in (in_cluster_config([]), static):
        assert config["scrape_configs"][0]["job_name"] == "lease-identity"
        (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
        promtool("check", "config", tmp_path / "prometheus.yaml")
