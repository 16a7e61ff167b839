"""`--apiservers`, against the Leases that real apiservers keep."""

import contextlib
import json

import pytest

from tests.support.api import READ_VERBS, AdminApi
from tests.support.launcher import Launcher
from tests.support.plane import audited_plane, hostname_prefix
from tests.support.waiting import wait_for_value, wait_until

FLAGS = {"apiservers": True, "renew_interval": None}
# Four missed renewals of 10 s, and a LIST after 15 s of silence: a minute, on an idle machine.
STALE_TIMEOUT = 90


@contextlib.contextmanager
def reading(plane, folder):
    """A launcher whose user is allowed to write in kube-system. Checks that it does not."""
    api = AdminApi(plane, "kube-system")
    account = api.create_account([*READ_VERBS, "get", "create", "update", "patch", "delete"])
    launcher = Launcher(account.kubeconfig, api.namespace, folder)
    try:
        yield launcher, api
    finally:
        launcher.kill_all()
    wait_for_value(lambda: {e.verb for e in api.audit(user=account.user)}, set(READ_VERBS))


def members(launcher) -> list[dict]:
    return json.loads(launcher.run("status", output="json", **FLAGS).stdout)["members"]


def states(launcher) -> dict[str, str]:
    return {member["hostname"]: member["state"] for member in members(launcher)}


def count(observer, state: str) -> float | None:
    labels = {"lease_group": "kube-apiserver", "lease_namespace": "kube-system"}
    return observer.metric("leases", state=state, **labels)


def test_a_killed_apiserver_goes_stale_and_is_live_again_after_its_restart(tmp_path):
    with (
        audited_plane(apiserver_prefix=hostname_prefix("first")) as plane,
        reading(plane, tmp_path) as (launcher, api),
    ):
        second = plane.add_apiserver(prefix=hostname_prefix("second"))
        api.create_lease("kube-scheduler", group=None)
        observer = launcher.start("observe", **FLAGS).wait_ready()
        wait_for_value(lambda: count(observer, "live"), 2)
        assert states(launcher) == {"first": "live", "second": "live"}

        second.stop()
        wait_for_value(lambda: count(observer, "stale"), 1, STALE_TIMEOUT)
        assert count(observer, "live") == 1
        # A reader that starts now dates the renewal from whole seconds, so up to 2 s later.
        wait_for_value(lambda: states(launcher), {"first": "live", "second": "stale"})
        assert launcher.run("status", expected=2, **FLAGS).returncode == 1

        second.start()
        wait_for_value(lambda: count(observer, "live"), 2)
        assert states(launcher) == {"first": "live", "second": "live"}
        observer.wait_for_log(r"(?s)\(second\) is stale.*\(second\) is back")
        assert "no apiserver identity Leases" not in observer.log


@pytest.mark.parametrize(
    ("version", "flags", "prefix"),
    [
        ("1.25", ["--feature-gates=APIServerIdentity=true"], "kube-apiserver-"),
        ("1.29", [], "apiserver-"),
    ],
)
def test_both_generations_of_labels_are_read(version, flags, prefix, tmp_path):
    with (
        audited_plane(version=version, apiserver_flags=flags) as plane,
        reading(plane, tmp_path) as (launcher, _),
    ):
        observer = launcher.start("observe", **FLAGS).wait_ready()
        wait_for_value(lambda: count(observer, "live"), 1)

        [member] = members(launcher)
        assert member["name"].startswith(prefix)
        assert (member["state"], member["leaseDurationSeconds"]) == ("live", 3600)


def test_a_cluster_without_such_leases_gives_a_warning(tmp_path):
    with audited_plane(version="1.25") as plane, reading(plane, tmp_path) as (launcher, api):
        api.create_lease("kube-scheduler", group=None)
        observer = launcher.start("observe", **FLAGS)

        result = launcher.run("status", **FLAGS)

        assert (result.returncode, result.stdout) == (0, "0 live\n")
        assert "no apiserver identity Leases" in result.stderr
        assert "APIServerIdentity" in result.stderr
        observer.wait_for_log("WARNING .*no apiserver identity Leases")
        wait_until(lambda: count(observer, "live") == 0)
