"""A real Prometheus, scraping real instances on a real control plane."""

import math
import re
import time

import pytest
from prometheus_client import CollectorRegistry, start_http_server

from lease_identity import Group, Identity
from tests.monitoring import sources
from tests.monitoring.prometheus import Prometheus, scraping
from tests.support.api import READ_VERBS, RUN_VERBS
from tests.support.leases import DEFAULT_GROUP
from tests.support.pods import GROUP_LABEL, Pod
from tests.support.programs import require_program
from tests.support.waiting import wait_for_value, wait_until

# As long as one sped-up scrape. Anything shorter lets a busy machine make members stale.
INTERVAL = "1s"
LIVE = "group:lease_identity_live:max"
SEEN_LIVE = 'lease_identity_leases{state="live"}'
KEY_PANELS = ("Keys without an owner", "Handovers and lost claims")


@pytest.fixture(autouse=True)
def _prometheus_is_installed():
    require_program("prometheus", package="prometheus")


def test_a_crash_fires_members_missing_until_it_is_replaced(api, start, namespace, tmp_path):
    flags = {"expected": 3, "renew_interval": INTERVAL, "lease_duration": "1h", "pods": True}
    instances = [start("run", **flags) for _ in range(3)]
    with scraping([instance.address for instance in instances], tmp_path) as prometheus:
        wait_for_value(lambda: prometheus.values(LIVE), [3])
        settled = settle(prometheus)

        instances[0].kill()
        summary = f"{namespace}/{DEFAULT_GROUP} has 2 live of 3 expected members."
        wait_for_value(prometheus.firing, {"LeaseIdentityMembersMissing": summary})

        start("run", listen=instances[0].address, **flags)
        wait_for_value(lambda: prometheus.values(LIVE), [3])
        wait_for_value(prometheus.firing, {})
        assert prometheus.fired_since(settled) == {"LeaseIdentityMembersMissing"}

        # Checked here, because each panel has data only if the history includes a crash.
        pod = Pod(api, "extra", labels={})
        pod.crash()
        # The members name no pod, so a Ready pod would not be missing.
        pod.report(conditions=[{"type": "Ready", "status": "False"}])
        # Labelled last, so that no scrape sees it with another reason.
        api.call("PATCH", pod.path, {"metadata": {"labels": {GROUP_LABEL: DEFAULT_GROUP}}})
        panels = dashboard_values(prometheus, namespace)
        assert len(panels["Missing pods"]) == 1
        assert sum(panels["Members down by reason, last day"]) == 1
        assert panels["Live members"] == [3]
        assert sorted(panels["Members by state"]) == [0, 0, 1, 3, 3]
        assert 0 < panels["Count SLO, last day"][0] < 1
        assert 2 / 3 < panels["Freshness SLO, last day"][0] < 1


@pytest.mark.parametrize("target_labels", [{}, {"pod": "collector"}], ids=["static", "in a pod"])
def test_the_alerts_name_a_crashed_pod(api, start, tmp_path, target_labels):
    pod, group = Pod(api, "web-0"), f"{api.namespace}/web"
    pod.crash()
    flags = {"group": "web", "renew_interval": INTERVAL}
    observer = start("observe", expected=1, pods=True, **flags).wait_ready()
    with scraping([observer.address], tmp_path, target_labels) as prometheus:
        named = "Missing: web-0 (OOMKilled)."
        summaries = {
            "LeaseIdentityMembersMissing": f"{group} has 0 live of 1 expected members. {named}",
            "LeaseIdentityNoLiveMembers": f"{group} has 0 live members. {named}",
        }
        wait_for_value(prometheus.firing, summaries)
        assert prometheus.rule_errors() == {}


def test_a_new_pod_that_crashes_fires_rollout_stuck(api, start, tmp_path):
    flags = {"group": "web", "renew_interval": INTERVAL}
    start("hold", lease_duration="1h", **flags, **Pod(api, "old").flags).wait_ready()
    Pod(api, "new").crash()
    observer = start("observe", expected=1, pods=True, **flags).wait_ready()
    with scraping([observer.address], tmp_path, {"pod": "collector"}) as prometheus:
        summary = f"{api.namespace}/web has enough live members, but new (OOMKilled) has been"
        summary += " missing for over 15 minutes."
        wait_for_value(prometheus.firing, {"LeaseIdentityRolloutStuck": summary}, timeout=90)
        [alert] = prometheus.firing_alerts()
        assert (alert["labels"]["namespace"], alert["labels"]["pod"]) == (api.namespace, "new")
        assert prometheus.rule_errors() == {}


def test_refused_writes_fire_blind_though_an_observer_counts_zero(api, start, tmp_path):
    account = api.create_account(RUN_VERBS)
    flags = {"expected": 1, "renew_interval": INTERVAL, "kubeconfig": account.kubeconfig}
    instances = [start(command, **flags) for command in ("run", "observe")]
    with scraping([instance.address for instance in instances], tmp_path) as prometheus:
        wait_for_value(lambda: prometheus.values(f"sum({SEEN_LIVE})"), [2])
        settled = settle(prometheus)

        api.set_verbs(account, READ_VERBS)
        # For longer than NoLiveMembers would wait if it trusted the observer.
        observed = f"max(max_over_time({SEEN_LIVE}[6s]))"
        wait_for_value(lambda: prometheus.values(observed), [0])
        summary = f"0 of 2 instances can count {api.namespace}/{DEFAULT_GROUP}."
        wait_for_value(prometheus.firing, {"LeaseIdentityBlind": summary})
        assert prometheus.values("group:lease_identity_count_sli:bool") == []

        api.set_verbs(account, RUN_VERBS)
        wait_for_value(lambda: prometheus.values(LIVE), [1])
        wait_for_value(prometheus.firing, {})
        assert prometheus.fired_since(settled) == {"LeaseIdentityBlind"}


@pytest.fixture
def served_registry():
    """A program's own registry, and the address where it serves it."""
    registry = CollectorRegistry()
    server, _ = start_http_server(0, "127.0.0.1", registry)
    yield registry, f"127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_the_rules_work_on_the_metrics_of_the_library(api, start, served_registry, tmp_path):
    registry, address = served_registry
    peer = start("hold", renew_interval=INTERVAL, lease_duration="1h").wait_ready()
    me = Identity(namespace=api.namespace, kubeconfig=api.plane.kubeconfig, renew_interval=INTERVAL)
    with me, Group(identity=me, expected=2) as group, scraping([address], tmp_path) as prometheus:
        registry.register(group.metrics())
        wait_for_value(lambda: prometheus.values("group:lease_identity_count_sli:bool"), [1])
        assert dashboard_values(prometheus, api.namespace, of_keys=True).keys() == {*KEY_PANELS}
        settled = settle(prometheus)

        peer.kill()
        summary = f"{api.namespace}/{DEFAULT_GROUP} has 1 live of 2 expected members."
        wait_for_value(prometheus.firing, {"LeaseIdentityMembersMissing": summary})
        [alert] = prometheus.firing_alerts()
        assert alert["labels"]["namespace"] == api.namespace
        assert prometheus.fired_since(settled) == {"LeaseIdentityMembersMissing"}
        assert prometheus.rule_errors() == {}


def settle(prometheus: Prometheus) -> float:
    """Return a time with no alert pending or firing. At this speed, a slow start can fire one."""
    wait_for_value(lambda: prometheus.get("alerts")["alerts"], [])
    return time.time()


def dashboard_values(
    prometheus: Prometheus, namespace: str, *, of_keys: bool = False
) -> dict[str, list[float]]:
    """Fill in the variables as Grafana would, and wait for numbers from each panel's queries.

    The panels about keys have numbers only if a member takes keys, so they are read separately.
    """
    variables = {"__rate_interval": "1m"}

    def expand(query: str) -> str:
        return re.sub(r"\$(\w+)", lambda match: variables[match[1]], query)

    def numbers(query: str) -> list[float]:
        return wait_until(
            lambda: prometheus.values(expand(query)),
            satisfies=lambda values: values and all(map(math.isfinite, values)),
            what=f"numbers from {query}",
        )

    dashboard = sources.dashboard()
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            [variables[variable["name"]]] = prometheus.get(
                f"label/{label}/values", {"match[]": expand(selector)}
            )
    assert (variables["lease_namespace"], variables["lease_group"]) == (namespace, DEFAULT_GROUP)

    return {
        panel["title"]: [value for target in panel["targets"] for value in numbers(target["expr"])]
        for panel in dashboard["panels"]
        if (panel["title"] in KEY_PANELS) == of_keys
    }
