"""One install for the whole cluster, two teams, and a real Prometheus and Alertmanager."""

import contextlib

import pytest
import yaml

from tests.monitoring import alertmanager, prometheus, sources
from tests.monitoring.alertmanager import Webhook, operator_config
from tests.monitoring.prometheus import PodPort, in_cluster_config, sped_up
from tests.support.plane import audited_plane
from tests.support.ports import free_port
from tests.support.waiting import wait_until
from tests.support.workloads import GROUP_LABEL, Workload

PLATFORM = sources.EXAMPLE_NAMESPACE
# As long as one sped-up scrape. Anything shorter lets a busy machine make members stale.
TIMINGS = {"renew_interval": "1s", "lease_duration": "1h"}


@pytest.fixture(scope="module")
def control_plane():
    """`run -A` must not find the Leases of other tests."""
    with audited_plane() as plane:
        yield plane


@pytest.fixture
def webhooks():
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(Webhook()) for name in (PLATFORM, "shop", "mail")}


@pytest.fixture
def alertmanager_address(webhooks, tmp_path):
    """Each namespace has the AlertmanagerConfig of the docs."""
    resources = []
    for namespace, webhook in webhooks.items():
        [resource] = sources.documented(sources.RUNBOOKS, "kind")
        resource["metadata"]["namespace"] = namespace
        resource["spec"]["receivers"][0]["webhookConfigs"][0]["url"] = webhook.url
        resources.append(resource)
    with alertmanager.running(operator_config(resources), tmp_path) as address:
        yield address


def test_each_team_receives_its_own_alerts(api, start, webhooks, alertmanager_address, tmp_path):
    def sidecar(namespace: str, pod: str, **flags) -> PodPort:
        holder = start("hold", namespace=namespace, group="web", **TIMINGS, **flags).wait_ready()
        return PodPort(namespace, pod, {GROUP_LABEL: "web"}, "lease-metrics", holder.address)

    def received(namespace: str, name: str) -> dict:
        def matching() -> list[dict]:
            return [a for a in webhooks[namespace].alerts if a["labels"]["alertname"] == name]

        return wait_until(matching, what=f"{name} to reach {namespace}")[0]

    for namespace in webhooks:
        api.in_namespace(namespace).create_namespace()
    # Both teams call their group `web`. Shop lacks two pods, and mail's two count as one.
    Workload(api.in_namespace("shop"), "web", 3)
    Workload(api.in_namespace("mail"), "web", 2)
    labels = {"app.kubernetes.io/name": "lease-identity"}
    operator = PodPort(PLATFORM, "operator", labels, "metrics", f"127.0.0.1:{free_port()}")
    sidecars = [
        sidecar("shop", "web-0"),
        sidecar("mail", "web-0", stable_id="same"),
        sidecar("mail", "web-1", stable_id="same"),
    ]
    rules = sources.run_documented_sed(tmp_path)
    rules.write_text(sped_up(rules.read_text()))
    config = in_cluster_config([operator, *sidecars])
    config["alerting"] = {
        "alertmanagers": [{"static_configs": [{"targets": [alertmanager_address]}]}]
    }

    with prometheus.running(sped_up(yaml.safe_dump(config)), tmp_path) as server:
        # The operator does not run yet. That alert has no group, and the sidecars do not hide it.
        down = received(PLATFORM, "LeaseIdentityDown")
        assert server.values('sum(up{job="lease-identity-sidecars"})') == [3]
        conflict = received("mail", "LeaseIdentityNameConflict")

        start("run", "-A", namespace=PLATFORM, listen=operator.address, **TIMINGS)
        shop = received("shop", "LeaseIdentityMembersMissing")
        mail = received("mail", "LeaseIdentityMembersMissing")
        assert server.rule_errors() == {}

    assert down["annotations"]["summary"] == "0 instances of job lease-identity are scraped."
    assert conflict["labels"]["pod"] == "web-0"
    assert shop["annotations"]["summary"] == "shop/web has 1 live of 3 expected members."
    assert mail["annotations"]["summary"] == "mail/web has 1 live of 2 expected members."
    for namespace, webhook in webhooks.items():
        about = {alert["labels"].get("lease_namespace", PLATFORM) for alert in webhook.alerts}
        assert about == {namespace}
        for alert in webhook.alerts:
            anchor = alert["labels"]["alertname"].lower()
            assert alert["annotations"]["runbook_url"] == f"{sources.EXAMPLE_URL}#{anchor}"
