"""`--apiservers`, against the Leases that real apiservers keep."""

import json
import subprocess

import pytest

from tests.status.apiservers import FLAGS, count, members, reading
from tests.support.plane import audited_plane
from tests.support.waiting import wait_for_value, wait_until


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

        # This is also the test of `ControlPlane(version=...)`, to save two starts.
        account = plane.kubeconfig_for_service_account("default", "reader")
        get = [plane.kubectl, "--kubeconfig", account, "get", "--raw"]
        assert json.loads(subprocess.check_output([*get, "/api"]))["versions"] == ["v1"]
        release = json.loads(subprocess.check_output([*get, "/version"]))["gitVersion"]
        assert release.startswith(f"v{version}.")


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
