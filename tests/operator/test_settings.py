import re
import socket
from importlib.metadata import version
from pathlib import Path

import pytest

from lease_identity.cli.main import cli as commands
from tests.support.command import run_cli

WRONG = [
    (
        {"renew_interval": "soon"},
        "--renew-interval",
        "is not a valid duration; examples: 500ms, 10s, 1h30m",
    ),
    ({"renew_interval": "0"}, "--renew-interval", "use 10ms to"),
    ({"renew_interval": "10s", "lease_duration": "39s"}, "--lease-duration", "at least 40s"),
    ({"lease_duration": "4500ms"}, "--lease-duration", "whole seconds"),
    ({"group": "Web\n\x1b[2J"}, "--group", "lower-case"),
    ({"watch_group": "a,b"}, "--watch-group", "lower-case"),
    ({"label": "zone"}, "--label", "KEY=VALUE"),
    ({"label": "zone=" + "a" * 64}, "--label", "up to 63"),
    ({"label": "apiserver.kubernetes.io/identity=x"}, "--label", "reserved"),
    ({"namespace": "kube-system"}, "--namespace", "use another"),
    ({"namespace": "kube-node-lease"}, "--namespace", "use another"),
    ({"kubeconfig": "/no/such/file"}, "--kubeconfig", "/no/such/file"),
    ({"context": "nowhere"}, "--context", "choose from"),
    ({"gc": "maybe"}, "--gc", "dry-run"),
    ({"expected": "-1"}, "--expected", "0 or more"),
    ({"listen": "8080"}, "--listen", "HOST:PORT"),
    ({"selector": "a=b"}, "--selector", "--help"),
]


def assert_refused(result, api, *words):
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.isprintable()
    for word in words:
        assert word in line
    assert api.audit() == []


@pytest.mark.parametrize(("flags", "setting", "advice"), WRONG)
def test_a_wrong_flag(api, cli, flags, setting, advice):
    assert_refused(cli("run", **flags), api, setting, advice)


@pytest.mark.parametrize("variable", ["RENEW_INTERVAL", "RELEASE", "LABEL", "LOG_LEVEL"])
def test_a_wrong_variable_is_named(api, cli, variable):
    name = f"LEASE_IDENTITY_{variable}"
    assert_refused(cli("run", env={name: "nonsense"}), api, name, "nonsense")


def test_a_busy_port_is_reported_before_a_lease_is_made(api, cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        assert_refused(cli("run", listen=address), api, "--listen", f"{address} is already in use")


def test_the_flag_wins_over_the_variable_and_an_empty_variable_is_unset(api, start):
    variables = {
        "GROUP": "from-variable",
        "HOSTNAME": "loses",
        "LABEL": "a=1, example.com/b=2,",
        "RELEASE": "false",
        "STABLE_ID": "",
        "EXPECTED": "",
        "GC": "",
    }
    env = {f"LEASE_IDENTITY_{name}": value for name, value in variables.items()}
    instance = start(hostname="wins", env=env).wait_ready()
    assert instance.metric("expected_members") is None
    assert instance.terminate() == 0
    assert api.get_lease(instance.lease_name)["metadata"]["labels"] == {
        "k8s.io/component": "from-variable",
        "kubernetes.io/hostname": "wins",
        "a": "1",
        "example.com/b": "2",
    }


def test_version():
    assert run_cli("--version").stdout == f"lease-identity {version('lease-identity')}\n"


def test_the_manual_lists_exactly_the_flags_that_exist():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    first_cells = "".join(re.findall(r"^\| (`-[^|]*)", manual, re.MULTILINE))
    flags = {
        flag
        for command in commands.commands.values()
        for parameter in command.params
        for flag in parameter.opts + parameter.secondary_opts
    }
    assert set(re.findall(r"`(--?[a-z-]+)", first_cells)) == flags
