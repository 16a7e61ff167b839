"""`prune`. tests/faults/test_gate.py shows it while the API refuses renewals."""

import time

import pytest

from tests.support.command import run_cli
from tests.support.launcher import INTERVAL
from tests.support.leases import DEFAULT_GROUP, SLOW
from tests.support.notes import note_of, write_false_note
from tests.support.records import plant_roster
from tests.support.waiting import wait_until


@pytest.fixture
def leases(api):
    api.create_lease("live", annotations=SLOW)
    api.create_lease("stale", age=100)
    api.create_lease("expired", age=100, duration=50)
    api.create_lease("invalid", spec={})
    api.create_lease("ended", annotations=SLOW)
    write_false_note(api, "ended")
    api.create_lease("other", group="other", age=100, duration=50)
    plant_roster(api, DEFAULT_GROUP)
    return api.lease_names()


def test_it_deletes_the_ended_and_the_expired(api, cli, leases):
    dry = cli("prune", dry_run=True)
    assert dry.stdout == "ended (ended) would be deleted\nexpired (expired) would be deleted\n"
    assert not api.audit(verb=["update", "delete"])

    account = api.create_account(["get", "list", "update", "delete"])
    result = cli("prune", kubeconfig=account.kubeconfig)

    assert result.stdout == "ended (ended) deleted\nexpired (expired) deleted\n"
    assert "kept, because they may come back: invalid, stale;" in result.stderr
    assert (result.returncode, leases - api.lease_names()) == (0, {"ended", "expired"})


def test_with_names_it_deletes_only_those_and_never_a_live_one(api, cli, leases):
    names = "lease.coordination.k8s.io/stale\r", f"{api.namespace}/invalid", "live", "other"

    result = cli("prune", *names, f"{DEFAULT_GROUP}.owners")

    assert (result.returncode, leases - api.lease_names()) == (1, {"stale", "invalid"})
    assert "error: live is live, so it is kept" in result.stderr
    assert "has no Lease other" in result.stderr


def test_a_holder_that_renews_meanwhile_is_kept(api, start):
    api.create_lease("a", age=100, duration=50, annotations={"lease-identity/renew-interval": "5s"})
    pruner = start("prune")
    pruner.wait_for_log("watching 1 Lease for 10s")
    wait_until(lambda: "write-test" in str(api.get_lease("a")))
    assert note_of(api, "a") is None

    api.renew_lease("a")

    assert (pruner.wait_exit(), api.lease_names()) == (1, {"a"})
    assert "a was renewed or changed, so it is kept" in pruner.log


def test_an_empty_group_is_fine_but_a_missing_namespace_is_a_wrong_setting(api, cli):
    empty, mistyped = cli("prune"), cli("prune", namespace="mistyped")

    assert (empty.returncode, mistyped.returncode) == (0, 2)
    assert f"warning: the namespace {api.namespace} has no Leases" in empty.stderr
    [line] = mistyped.stderr.splitlines()
    assert line.startswith("error: --namespace: there is no namespace mistyped;")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["-l", "a=b"], "No such option"),
        (["-n", "kube-node-lease"], "--namespace: Kubernetes acts on the Leases"),
        (["elsewhere/a"], "NAME: 'elsewhere/a' is not a valid name"),
    ],
)
def test_a_wrong_setting(words, error):
    result = run_cli("prune", *words)
    assert (result.returncode, result.stderr.startswith(f"error: {error}")) == (2, True)


def test_a_holder_that_states_no_interval_gets_its_whole_duration(api, cli):
    """Its clock is 10 minutes behind, so each renewal looks expired."""
    api.create_lease("behind", age=600, duration=300)
    time.sleep(1.1)  # The server's stamp is a whole second, and must differ from the creation.
    api.renew_lease("behind", age=600)
    time.sleep(4 * INTERVAL + 2)  # It is no longer live.

    plain, named = cli("prune"), cli("prune", "behind")

    assert (plain.returncode, named.returncode, api.lease_names()) == (0, 1, {"behind"})
    assert "warning: behind is kept: its interval is not known" in plain.stderr
    assert "may be silent for 5m" in named.stderr
    assert not api.audit(verb=["update", "delete"])
