"""The example that opens each page for application teams, with the default interval."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.recipes.page import blocks
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value, wait_until

DOCS = Path(__file__).parents[2] / "docs"
FIRST_OWNER = 90  # The first member of a group waits 25 s.


@pytest.fixture
def paste(api, launcher, tmp_path):
    """Only the namespace, the port and the folder are changed."""
    env = {
        "KUBECONFIG": api.plane.kubeconfig,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONUNBUFFERED": "1",
        "no_proxy": "127.0.0.1",
    }

    def start(page, command=(sys.executable,)):
        _, language, code = blocks(DOCS / f"{page}.md")[0]
        code = code.replace("shop", api.namespace).replace(":8082", f":{free_port()}")
        code = code.replace("/tmp/", f"{tmp_path}/")
        if language == "sh":  # The shell outlives its jobs, so that the launcher finds them.
            return launcher.spawn(["bash", "-ec", f"trap wait EXIT\n{code}"], env)
        (file := tmp_path / f"{page}_example.py").write_text(code)
        return launcher.spawn([*command, file], env)

    return start


def output_of(shell):
    assert shell.wait_exit() == 0, shell.log
    return shell.output


def test_the_examples_that_take_no_keys(paste):
    """One after the other, so that none leaves something behind that breaks the next."""
    assert output_of(paste("gate")) == "safe to migrate\n"
    assert output_of(paste("requirements")) == "at-least version=2\nrefused with status 4\n"
    [member] = yaml.safe_load(output_of(paste("members")))["members"]
    assert (member["address"], member["data"]) == ("10.0.0.5:8000", {"version": "2.1"})
    assert member["stats"]["linux"]["cpuSeconds"] > 0
    program = paste("library")
    wait_until(lambda: re.match(r"(demo-\S+) sees \['\1'\]\n", program.output))


def test_the_examples_that_take_keys(api, paste, tmp_path):
    """Side by side, so that they wait only once."""
    poller, command, claim = map(paste, ["ownership", "exec", "any-language"])
    kopf = [sys.executable, "-m", "kopf", "run", "--standalone", "-n", api.namespace]
    operator = paste("operator", kopf)
    labelled = {"metadata": {"name": "first", "labels": {"split": "yes"}}}
    api.call("POST", f"/api/v1/namespaces/{api.namespace}/configmaps", labelled)

    operator.wait_for_log("this replica handles first", FIRST_OWNER)
    wait_until(lambda: re.fullmatch(r"token \d+\n", command.output))
    wait_until(lambda: '"wanted": false' in claim.output)
    wait_for_value(lambda: len(set(re.findall(r"polling (tenant-\d+) ", poller.output))), 200)
    assert (tmp_path / "poller-ready").exists()
    assert poller.terminate() == 0
    assert api.lease_names("poller") == set()


def test_the_api_accepts_the_deployment_of_the_poller(api):
    kubectl = [api.plane.kubectl, "--kubeconfig", api.plane.kubeconfig, "-n", api.namespace]
    manifest = DOCS.parent / "examples/poller.yaml"
    subprocess.run([*kubectl, "apply", "--dry-run=server", "-f", manifest], check=True)
