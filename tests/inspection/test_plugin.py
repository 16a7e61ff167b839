"""The plugin and its completion, through the real kubectl."""

import subprocess
import sysconfig

import pytest

from tests.inspection.helpers import add_member
from tests.support.command import environment, run_cli


@pytest.fixture
def kubectl(control_plane, tmp_path):
    variables = {"PATH": sysconfig.get_path("scripts"), "KUBECONFIG": control_plane.kubeconfig}

    def run(*arguments):
        return subprocess.run(
            [control_plane.kubectl, *arguments],
            env=environment(tmp_path, variables),
            capture_output=True,
            text=True,
            timeout=60,
        )

    return run


@pytest.mark.parametrize("command", [[], ["status"]])
def test_the_plugin_is_status_with_its_exit_status(command, api, kubectl):
    add_member(api, "a")

    result = kubectl("lease-identity", *command, "-n", api.namespace, "-oname", "--expected=2")

    assert (result.stdout, result.returncode) == ("a\n", 1)


def test_its_help_names_it_as_it_is_typed(kubectl):
    assert kubectl("lease-identity", "--help").stdout.startswith("Usage: kubectl lease-identity ")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["st"], ["status", ":4"]),
        (["--api"], ["--apiservers", ":4"]),
        (["-o", ""], ["table", "wide", "json", "name", ":4"]),
        (["status", "--output=j"], ["json", ":4"]),
        (["--kubeconfig", ""], [":0"]),
    ],
)
def test_kubectl_completes_it(typed, offered, kubectl):
    lines = kubectl("__complete", "lease-identity", *typed).stdout.splitlines()

    assert [line.partition("\t")[0] for line in lines] == offered


def test_completion_and_help_load_nothing_heavy():
    result = run_cli("status", "--help", env={"PYTHONPROFILEIMPORTTIME": 1})

    loaded = {line.split()[-1].partition(".")[0] for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"aiohttp", "asyncio", "kopf", "kubernetes", "rich"}
