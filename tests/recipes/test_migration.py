"""docs/recipes/gate-a-migration.md, with no controllers. e2e/ runs the Job and the Helm hook."""

import pytest

from tests.inject.pods import injected, sidecar_of
from tests.recipes.hooks import migration_with_hook
from tests.recipes.page import runs
from tests.support.api import kubeconfig_token
from tests.support.manifests import MANIFESTS
from tests.support.pods import GROUP_LABEL, Pod, owned_by
from tests.support.workloads import Workload


@pytest.fixture
def page(open_page):
    return open_page("gate-a-migration")


def member(api, version: str, pod: Pod | None = None) -> str:
    annotations = {"data.lease-identity/version": version, "lease-identity/renew-interval": "10m"}
    annotations |= {"lease-identity/pod": pod.name} if pod else {}
    return api.create_lease(group="checkout", annotations=annotations)["metadata"]["name"]


def new_pod(api) -> Pod:
    return Pod(api, "new", labels={GROUP_LABEL: "checkout"}, **owned_by("ReplicaSet", "checkout-2"))


def jobs(api) -> str:
    return f"/apis/batch/v1/namespaces/{api.namespace}/jobs"


@runs("gate-a-migration", "&& ./migrate", "--lift")
def test_the_script_migrates_after_the_rollout_and_version_1_needs_a_lift(api, cli, page, tmp_path):
    migrate = tmp_path / "migrate"
    migrate.write_text("#!/bin/sh\necho migrated\n")
    migrate.chmod(0o755)
    workload = Workload(api, "checkout", 1)
    old, _ = member(api, "1"), member(api, "2", new_pod(api))
    script = page.paste("&& ./migrate")

    script.wait_for_log(f"{old} .*has version=1, below 2")
    api.delete_lease(old)
    script.wait_for_log("waiting: Deployment/checkout has a change that its controller has not")
    assert script.output == ""
    workload.finish_rollout()
    assert (script.wait_exit(), script.output) == (0, "at-least version=2\nmigrated\n")

    assert cli("hold", group="checkout", data={"version": "1"}).returncode == 4
    page.run("--lift")
    assert cli("require", "checkout").stdout == ""


@runs("gate-a-migration", "set image")
def test_the_changes_of_both_recipes_fit_together(api, open_page, page):
    workload = Workload(api, "checkout", 1)
    containers = [{"name": "server", "image": "checkout:1"}]
    api.call("PATCH", workload.path, {"spec": {"template": {"spec": {"containers": containers}}}})
    team = open_page("add-a-team")
    team.save("identity.yaml")
    team.run("--patch-file")
    page.run("set image")

    sidecar = sidecar_of(injected(api.call("GET", workload.path))["spec"]["template"])
    assert {"--group=checkout", "--data=version=2"} < set(sidecar["args"])


@runs("gate-a-migration", "# migration/kustomization.yaml", "apply -k")
def test_the_jobs_role_is_enough_for_its_gate_and_protects_the_members(api, cli, page, tmp_path):
    (tmp_path / "manifests").symlink_to(MANIFESTS)
    page.save("migration/kustomization.yaml")
    page.run("apply -k")
    [gate] = api.call("GET", f"{jobs(api)}/migration")["spec"]["template"]["spec"]["initContainers"]
    kubeconfig = api.plane.kubeconfig_for_service_account(api.namespace, "migration")
    Workload(api, "checkout", 1).finish_rollout()
    name = member(api, "2", new_pod(api))
    Pod(api, "migration-1", labels={GROUP_LABEL: "checkout"})  # A chart may label every pod.

    result = cli(*gate["args"], kubeconfig=kubeconfig, pod="migration-1")

    assert (result.returncode, result.stdout) == (0, "at-least version=2\n")
    job = api.with_token(kubeconfig_token(kubeconfig))
    for method in ("PUT", "DELETE"):
        assert job.request(method, f"{api.leases_path}/{name}", api.get_lease(name))[0] == 403


@runs("gate-a-migration", "helm.sh/hook", "argocd.argoproj.io/hook")
def test_the_apiserver_accepts_the_hooks(api, page):
    phases = {"helm.sh/hook": "post-upgrade", "argocd.argoproj.io/hook": "PostSync"}
    for annotation, phase in phases.items():
        *_, job = migration_with_hook(page, annotation)
        stored = api.call("POST", f"{jobs(api)}?fieldValidation=Strict&dryRun=All", job)
        assert stored["metadata"]["annotations"][annotation] == phase
