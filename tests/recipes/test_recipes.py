"""The recipes that need no node. Other tests cover the features; these cover the pages' text."""

import signal

import pytest

from tests.support.holders import BoundPod, holder_role
from tests.support.programs import require_program
from tests.support.waiting import wait_for_value, wait_until


@pytest.fixture
def curl():
    require_program("curl", package="curl")


def states(table: str) -> dict[str, str]:
    return {row.split()[0]: row.split()[2] for row in table.splitlines()[1:-1]}


def start_gunicorn(page):
    return page.start("gunicorn app:app", after=page.block("sh", "export "), port=8000)


def answers(server) -> bool:
    try:
        return server.get("/openapi.json")[0] == 200
    except OSError:
        return False


def test_fastapi_holds_a_lease_in_each_worker(api, open_page):
    page = open_page("fastapi-and-gunicorn")
    page.save("app.py")
    server = start_gunicorn(page)
    wait_for_value(lambda: len(api.lease_names("checkout")), 2)
    wait_until(lambda: answers(server))

    assert page.run("status").endswith("\n2 live\n")
    assert server.terminate() == 0
    assert api.lease_names() == set()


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
    assert page.run("status").endswith("\n2 live (expected 2)\n")
    assert page.run("curl") == page.block("text", "lease_identity_leases")
    assert replica.terminate() == 0
    assert len(api.lease_names()) == 1


def test_curl_and_prometheus_get_the_members_address(open_page, curl):
    require_program("jq", package="jq")
    page = open_page("curl-and-prometheus-discovery")
    member = page.start("lease-identity hold", port=11965)
    observer = page.start("lease-identity observe", port=8082)
    url = page.block("yaml", "http_sd_configs").partition(observer.address)[2].split()[0]
    observer.wait_for_log("live")

    wait_until(lambda: member.address in observer.get(url)[1])
    assert page.run("/v1/members") == page.block("text", "version=1")
    observer.kill()
    assert page.paste("/v1/members").wait_exit() != 0


@pytest.fixture
def other_leases(api):
    """Leases as the kubelet, k0s and konnectivity write them, in their real namespaces."""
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


def test_each_selector_finds_only_its_own_kind_of_lease(open_page, other_leases, curl):
    page = open_page("count-other-leases")
    observer = page.start("lease-identity observe", port=8080)

    assert states(page.run("lease-type=controller")) == {
        "k0s-ctrl-controller-1": "live",
        "k0s-ctrl-controller-2": "stale",
    }
    assert states(page.run("-l '!k0s")) == {"worker-1": "live", "worker-2": "expired"}
    assert page.run("status -n kube-system").endswith("\n2 live\n")
    observer.wait_ready()
    assert page.run("curl") == page.block("text", "lease_identity_leases")
