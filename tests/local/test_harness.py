"""Tests of the helpers. A bug in a helper could make other tests pass by mistake."""

import subprocess

import pytest

from tests.support.api import READ_VERBS
from tests.support.command import command_line, environment
from tests.support.plane import HARNESS_USER
from tests.support.waiting import wait_for_value, wait_until


def kubectl(api, kubeconfig, *arguments):
    command = [api.plane.kubectl, "--kubeconfig", kubeconfig, "--namespace", api.namespace]
    cache = ["--cache-dir", kubeconfig.with_name("kubectl-cache")]
    return subprocess.run([*command, *cache, *arguments], capture_output=True, text=True)


def test_leases_are_created_renewed_and_deleted(api):
    many = api.create_leases(50, group="crowd", age=7200)
    created = api.create_lease("one", age=60, duration=5, annotations={"note": "kept"})

    assert api.lease_names("crowd") == set(many)
    assert api.lease_names() == {*many, "one"}
    assert api.get_lease("one") == created
    assert api.renew_lease("one")["spec"]["renewTime"] > created["spec"]["renewTime"]
    api.delete_lease("one")
    assert api.get_lease("one") is None


def test_a_deleted_namespace_comes_back_empty(api):
    api.create_lease()
    api.delete_namespace()
    api.create_namespace()

    assert api.list_leases() == []


def test_an_accounts_verbs_are_enforced_and_its_requests_audited(api):
    account = api.create_account(READ_VERBS)
    assert kubectl(api, account.kubeconfig, "get", "leases").returncode == 0
    api.set_verbs(account, [])
    assert "Forbidden" in kubectl(api, account.kubeconfig, "get", "leases").stderr

    wait_for_value(
        lambda: [event.status for event in api.audit(user=account.user, verb="list")], [200, 403]
    )


def test_the_audit_log_sets_the_helpers_own_requests_apart(api):
    api.create_lease("one")

    wait_for_value(
        lambda: [event.resource for event in api.audit(user=HARNESS_USER, verb="create")],
        ["namespaces", "leases"],
    )
    assert api.audit() == []


def test_a_wait_that_fails_shows_the_last_value():
    with pytest.raises(AssertionError, match=r"for 3; last value: 2"):
        wait_for_value(lambda: 2, 3, timeout=0)
    with pytest.raises(AssertionError, match=r"last value: \[\]"):
        wait_until(list, timeout=0)


def test_keywords_become_flags():
    flags = {"gc_concurrency": 2, "release": False, "label": {"a": "1", "b": "2"}, "group": None}

    assert command_line(["run"], flags)[3:] == [
        "run",
        "--gc-concurrency=2",
        "--no-release",
        "--label=a=1",
        "--label=b=2",
    ]


def test_the_developers_settings_and_clusters_are_hidden(monkeypatch, tmp_path):
    monkeypatch.setenv("LEASE_IDENTITY_GROUP", "mine")
    monkeypatch.setenv("KUBECONFIG", "production")

    variables = environment(tmp_path, {"LEASE_IDENTITY_GC": "off"})

    assert not {"LEASE_IDENTITY_GROUP", "KUBECONFIG"} & variables.keys()
    assert variables["LEASE_IDENTITY_GC"] == "off"
    assert variables["HOME"] == str(tmp_path)
