"""The recipes that need no node. Other tests cover the features; these cover the pages' text."""

import re
import signal

import pytest
import yaml

from tests.inject.pods import injected, sidecar_of
from tests.recipes.page import ROOT, runs
from tests.support.holders import BoundPod, holder_role, run
from tests.support.leases import SLOW
from tests.support.manifests import helm
from tests.support.pods import GROUP_LABEL, Pod
from tests.support.programs import require_program
from tests.support.waiting import wait_for_value, wait_until
from tests.support.workloads import Workload


@pytest.fixture
def curl():
    require_program("curl", package="curl")


def states(table: str) -> dict[str, str]:
    return {row.split()[0]: row.split()[2] for row in table.splitlines()[1:-1]}


def start_gunicorn(page):
    return page.start("gunicorn app:app", after="export ", port=8000)


def answers(server) -> bool:
    try:
        return server.get("/openapi.json")[0] == 200
    except OSError:
        return False


@runs("fastapi-and-gunicorn", "export ", "# app.py", "gunicorn app:app", "status")
def test_fastapi_holds_a_lease_in_each_worker(api, open_page):
    page = open_page("fastapi-and-gunicorn")
    page.save("app.py")
    server = start_gunicorn(page)
    wait_for_value(lambda: len(api.lease_names("checkout")), 2)
    wait_until(lambda: answers(server))

    assert page.run("status").endswith("\n2 live\n")
    assert server.terminate() == 0
    assert api.lease_names() == set()


@runs("fastapi-and-gunicorn", "# gunicorn.conf.py")
def test_gunicorns_master_holds_one_lease_through_a_reload(api, open_page, tmp_path):
    page = open_page("fastapi-and-gunicorn")
    page.save("gunicorn.conf.py")
    # Any application will do, and FastAPI takes long to import.
    (tmp_path / "app.py").write_text(
        "async def app(scope, receive, send):\n"
        "    for step in ('startup', 'shutdown'):\n"
        "        await receive()\n"
        "        await send({'type': f'lifespan.{step}.complete'})\n"
        "        print(step, flush=True)\n"
    )
    server = start_gunicorn(page)
    wait_for_value(lambda: server.output.count("startup"), 2)
    [name] = api.lease_names("checkout")

    server.send_signal(signal.SIGHUP)
    wait_for_value(lambda: server.output.count("startup"), 4)
    wait_for_value(lambda: server.log.count("Worker exiting"), 2)
    assert api.lease_names() == {name}
    assert server.terminate() == 0
    assert api.lease_names() == set()


def operator_account(api):
    """An account with what kopf and the handler need, and no permission on Leases."""
    account = api.create_account([], "greeter")
    api.grant(account, "", ["configmaps"], "list", "watch")
    rbac, metadata = "rbac.authorization.k8s.io", {"name": api.namespace}
    rule = {
        "apiGroups": ["", "apiextensions.k8s.io"],
        "resources": ["namespaces", "customresourcedefinitions"],
        "verbs": ["list", "watch"],
    }
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", **metadata},
        "subjects": [{"kind": "User", "name": account.user}],
    }
    api.call("POST", f"/apis/{rbac}/v1/clusterroles", {"metadata": metadata, "rules": [rule]})
    api.call("POST", f"/apis/{rbac}/v1/clusterrolebindings", {"metadata": metadata, **binding})
    return account


@pytest.fixture
def operator_pod(api, tmp_path):
    with holder_role(api):
        yield BoundPod(api, tmp_path, "greeter-0", operator_account(api).name)


@runs("kopf-operator", "# greeter.py", "create role", "kopf run", "curl")
def test_a_kopf_operator_needs_only_the_permissions_of_the_recipe(
    api, open_page, curl, operator_pod
):
    page = open_page("kopf-operator")
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/configmaps", {"metadata": {"name": "a"}})
    api.create_lease(group="greeter")  # The other replica.
    page.run("create role")
    page.save("greeter.py")
    replica = page.start("kopf run", port=9090, KUBECONFIG=operator_pod.kubeconfig).wait_ready()

    replica.wait_for_log(r"greeter-\S+ says hello to a")
    assert page.run("curl") == page.sample()
    assert replica.terminate() == 0
    assert len(api.lease_names()) == 1


@runs("curl-and-prometheus-discovery", "lease-identity hold", "lease-identity observe", "jq")
def test_curl_gets_the_members_address(open_page, curl):
    require_program("jq", package="jq")
    page = open_page("curl-and-prometheus-discovery")
    page.start("lease-identity hold", port=11965).wait_ready()
    observer = page.start("lease-identity observe", port=8082)
    observer.wait_for_log("live")

    wait_until(lambda: observer.get("/v1/members")[0] == 200)
    assert page.run("jq") == page.sample()
    observer.kill()
    assert page.paste("jq").wait_exit() != 0


@pytest.fixture
def other_leases(api):
    """Leases as the kubelet, k0s and konnectivity write them, in their real namespaces.

    The shapes come from pkg/kubelet/kubelet.go, pkg/component/controller/leasecounter/ in k0s, and
    pkg/server/leases/ in apiserver-network-proxy.
    """
    nodes, system = api.in_namespace("kube-node-lease"), api.in_namespace("kube-system")
    k0s = {"k0s.k0sproject.io/lease-type": "controller"}
    konnectivity = {"k8s-app": "konnectivity-server"}
    leases = [
        (nodes, "worker-1", {}, 40, 0),
        (nodes, "worker-2", {}, 40, 45),
        (nodes, "k0s-ctrl-controller-1", k0s, 60, 0),
        (nodes, "k0s-ctrl-controller-2", k0s, 60, 25),
        (system, "konnectivity-proxy-server-a", konnectivity, 30, 0),
        (system, "konnectivity-proxy-server-b", konnectivity, 30, 0),
    ]
    for where, name, labels, duration, age in leases:
        where.create_lease(name, group=None, labels=labels, duration=duration, age=age)
    yield
    for where, name, *_ in leases:
        where.delete_lease(name)


@runs("count-other-leases", "-l '!k0s", "lease-type=controller", "lease-identity observe", "curl")
def test_each_selector_finds_only_its_own_kind_of_lease(open_page, other_leases, curl):
    page = open_page("count-other-leases")
    observer = page.start("lease-identity observe", port=8080)

    assert states(page.run("lease-type=controller")) == {
        "k0s-ctrl-controller-1": "live",
        "k0s-ctrl-controller-2": "stale",
    }
    assert states(page.run("-l '!k0s")) == {"worker-1": "live", "worker-2": "expired"}
    observer.wait_ready()
    assert page.run("curl") == page.sample()


def deployment_without_our_labels(api, replicas: int) -> Workload:
    workload = Workload(api, "checkout", replicas)
    api.call("PATCH", workload.path, {"metadata": {"labels": {GROUP_LABEL: None}}})
    return workload


@runs("add-a-team", "create rolebinding", "# identity.yaml", "--patch-file", "status")
def test_a_teams_sidecar_joins_with_the_binding_and_the_labels(api, open_page, start, tmp_path):
    page = open_page("add-a-team")
    workload = deployment_without_our_labels(api, 1)
    with holder_role(api):
        page.run("create rolebinding")
        page.save("identity.yaml")
        page.run("--patch-file")

        # As the policy and the kubelet would.
        sidecar = sidecar_of(injected(api.call("GET", workload.path))["spec"]["template"])
        [group] = (each for each in sidecar["args"] if each.startswith("--group="))
        pod = BoundPod(api, tmp_path, "checkout-0")
        flags = {"group": None, "renew_interval": "10s", "lease_duration": "1h"}
        start("hold", group, **pod.flags | flags).wait_ready()

        workload.finish_rollout()
        workload.report(readyReplicas=1, availableReplicas=1)
        assert page.run("status").endswith("\n1 live (expected 1)\n")


@runs("autoscaled-service", "label deployment", "annotate deployment")
def test_the_expected_count_follows_the_scale_until_it_is_a_range(api, open_page):
    page = open_page("autoscaled-service")
    workload = deployment_without_our_labels(api, 2)
    api.create_leases(2, group="checkout", annotations=SLOW)
    assert page.run("label deployment").endswith("\n2 live (expected 2)\n")

    workload.scale(4)
    assert (shell := page.paste("label deployment")).wait_exit() == 1
    assert "\n2 live (expected 4)\n" in shell.output

    page.run("annotate deployment")
    assert page.run("label deployment").endswith("\n2 live (expected 2-10)\n")


@runs("why-a-member-crashed", "status", "get events")
def test_status_and_an_event_give_the_reason_of_a_crash(api, open_page, start):
    page = open_page("why-a-member-crashed")
    collector = start(watch_group="checkout", pods=True, events=True)
    pod = Pod(api, "checkout-0", labels={GROUP_LABEL: "checkout"})
    slow = {"renew_interval": "10s", "lease_duration": "1h"}
    member = start("hold", group="checkout", **slow, **pod.flags).wait_ready()
    collector.wait_ready()
    member.kill()
    pod.crash()
    wait_until(lambda: "OOMKilled" in str(api.events()))

    _, row, missing, _ = page.run("status").splitlines()
    assert {member.lease_name, "stale", "checkout-0", "OOMKilled"} < set(row.split())
    assert missing.startswith("missing pod checkout-0: OOMKilled")
    assert re.search(r"MemberDown +pod/checkout-0 .*OOMKilled", page.run("get events"))


@runs("helm", "kind: Application")
def test_the_apiserver_accepts_what_argo_cd_would_render(api, open_page, tmp_path):
    application = yaml.safe_load(open_page("helm").document("kind: Application"))
    source = application["spec"]["source"]
    release = [application["metadata"]["name"], ROOT / source["path"], "-n", api.namespace]
    flags = ["--skip-tests", "--kube-version=1.34.0"]
    rendered = helm(3, "template", *release, *flags, values=source["helm"]["valuesObject"])

    (file := tmp_path / "rendered.yaml").write_text(rendered)
    run(api, "apply --dry-run=server -f", file)
    assert "LEASE_IDENTITY_ALL_NAMESPACES" in rendered
    assert re.search(r'image: "?registry.example.com/lease-identity:', rendered)
