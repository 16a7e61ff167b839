import inspect
import json
import re
import socket
import subprocess
from importlib.metadata import version

import click
import kopf
import pytest

from lease_identity import Identity
from lease_identity.cli import run as run_command
from lease_identity.cli.main import cli as commands
from lease_identity.cli.main import completions, main
from lease_identity.library.settings import IdentitySettings, OperatorSettings
from lease_identity.operator import install
from lease_identity.runtime.flags import variable_warnings
from tests.support.command import command_line, environment, run_cli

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
    ({"watch_group": "a,B"}, "--watch-group", "lower-case"),
    ({"label": "zone"}, "--label", "KEY=VALUE"),
    ({"label": "zone=" + "a" * 64}, "--label", "up to 63"),
    ({"label": "apiserver.kubernetes.io/identity=x"}, "--label", "reserved"),
    ({"data": "a=" + "x" * 4096}, "--data", "the limit is 4,096"),
    ({"probe_failures": 2}, "--probe-failures", "there is no probe"),
    ({"probe": "http://a", "probe_header": "Host=a"}, "--probe-header", "NAME: VALUE"),
    ({"probe": "http://a", "probe_header": "A: b\nC: d"}, "--probe-header", "one line"),
    ({"probe": "tcp://a:1", "probe_header": "A: b"}, "--probe-header", "sends no headers"),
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


@pytest.fixture
def run_here(api, monkeypatch, capfd, tmp_path):
    """`run` in this process, because a new one spends a second on importing kopf.

    The tests of variables and of a busy port show that a real process refuses in the same way.
    """

    def run_here(**flags):
        defaults = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "listen": "off"}
        defaults |= {"renew_interval": "500ms", "lease_duration": "4s"}
        words = command_line(["run"], defaults | flags)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as exited:
            patch.setattr("sys.argv", words[words.index("-m") + 1 :])
            patch.setattr("os.environ", environment(tmp_path))
            patch.setattr("signal.signal", lambda *_: None)
            patch.setattr(run_command, "start_logs", lambda *_: pytest.fail("it was accepted"))
            main()
        return subprocess.CompletedProcess(words, exited.value.code, *capfd.readouterr())

    return run_here


@pytest.mark.parametrize(("flags", "setting", "advice"), WRONG)
def test_a_wrong_flag(api, run_here, flags, setting, advice):
    assert_refused(run_here(**flags), api, setting, advice)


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
        "DATA": "supports=v1,v2 x=y",
        "STABLE_ID": "",
        "EXPECTED": "",
        "GC": "",
    }
    env = {f"LEASE_IDENTITY_{name}": value for name, value in variables.items()}
    instance = start(hostname="wins", env=env).wait_ready()
    assert instance.metric("expected_members") is None
    assert instance.terminate() == 0
    metadata = api.get_lease(instance.lease_name)["metadata"]
    assert metadata["annotations"]["data.lease-identity/supports"] == "v1,v2 x=y"
    assert metadata["labels"] == {
        "k8s.io/component": "from-variable",
        "kubernetes.io/hostname": "wins",
        "a": "1",
        "example.com/b": "2",
    }


def test_every_choice_is_accepted_in_any_case_and_offered_in_lower_case():
    choices = [
        (command, parameter, word)
        for command in commands.commands.values()
        for parameter in command.params
        if isinstance(parameter.type, click.Choice)
        for word in parameter.type.choices
    ]
    assert {"gc", "output", "log_level"} <= {parameter.name for _, parameter, _ in choices}
    for command, parameter, word in choices:
        flag = parameter.opts[-1]
        context = command.make_context(command.name, [flag, word.upper()])
        assert context.params[parameter.name] == word
        assert word in re.findall(r"[\w-]+", parameter.get_help_record(context)[0])
        assert word in completions(commands, [command.name, flag, ""])


def test_keywords_in_upper_case_as_flags_and_variables(start):
    env = {"LEASE_IDENTITY_GC": "Dry-Run", "LEASE_IDENTITY_GRPC_LISTEN": "Off"}
    line = start(listen="OFF", env=env).wait_for_log("started: .*\n")[0]
    assert "collection dry-run" in line
    assert "serving" not in line


def test_keywords_in_upper_case_in_the_library(control_plane):
    membership = install(
        gc="OFF",
        listen="OFF",
        kubeconfig=control_plane.kubeconfig,
        registry=kopf.OperatorRegistry(),
    )
    runnables = membership.thread.manager.runnables
    assert "collection off" in [text for each in runnables for text in each.describe()]


MISSPELT = {"LEASE_IDENTITY_RENEW_INTERVALL": "a secret"}
WARNING = (
    "the variable LEASE_IDENTITY_RENEW_INTERVALL is not known, and is ignored; "
    "the nearest name is LEASE_IDENTITY_RENEW_INTERVAL"
)


@pytest.mark.parametrize("command", ["run", "hold", "observe"])
def test_a_daemon_logs_a_misspelt_variable(start, command):
    instance = start(command, env=MISSPELT, log_format="JSON")
    instance.wait_for_log('"started".*\n')
    first, second = map(json.loads, instance.log.splitlines()[:2])
    assert (first["level"], first["event"]) == ("warning", "unknown_variable")
    assert (first["message"], second["event"]) == (WARNING, "started")


def test_other_commands_print_a_misspelt_variable(api, cli):
    api.create_lease()
    result = cli("status", output="JSON", env=MISSPELT)
    assert (result.returncode, result.stderr) == (0, f"warning: {WARNING}\n")
    assert json.loads(result.stdout)
    assert run_cli("demo", "--help", env=MISSPELT).stderr == f"warning: {WARNING}\n"


def test_a_misspelt_variable_is_shown_before_the_error_that_it_causes():
    result = run_cli("hold", env={"LEASE_IDENTITY_KUBE_CONFIG": "config"})
    warning, error = result.stderr.splitlines()
    assert warning.endswith("the nearest name is LEASE_IDENTITY_KUBECONFIG")
    assert error.startswith("error: --kubeconfig")


@pytest.mark.parametrize(
    ("name", "value", "nearest"),
    [
        ("LEASE_IDENTITY_LABELS", "a=b", "LABEL"),
        ("LEASE_IDENTITY_NO_RELEASE", "true", "RELEASE"),
        ("lease_identity_group", "web", "GROUP"),
        ("LEASE_IDENTITY_LOG-LEVEL\x1b", "info", "LOG_LEVEL"),
        ("LEASE_IDENTITY_LISTEN_PORT", "8080", "LISTEN"),
        ("LEASE_IDENTITY_LABELS", "", None),
        ("LEASE_IDENTITY_OUTPUT", "json", None),
        ("LEASE_IDENTITY_ONCE", "true", None),
        ("LEASE_IDENTITY_SERVICE_HOST", "10.0.0.1", None),
        ("LEASE_IDENTITY_SERVICE_PORT", "8080", None),
        ("LEASE_IDENTITY_METRICS_SERVICE_PORT_HTTP_2", "8080", None),
        ("LEASE_IDENTITY_PORT", "tcp://10.0.0.1:8080", None),
        ("LEASE_IDENTITY_METRICS_PORT", "udp://10.0.0.1:8080", None),
        ("LEASE_IDENTITY_PORT_8080_TCP", "tcp://10.0.0.1:8080", None),
        ("LEASE_IDENTITY_METRICS_PORT_8080_TCP_ADDR", "10.0.0.1", None),
        ("LEASE_IDENTITY_PORT_8080_SCTP_PORT", "8080", None),
        ("LEASE_IDENTITY_PORT_8080_TCP_PROTO", "tcp", None),
    ],
)
def test_which_variables_are_misspelt(monkeypatch, name, value, nearest):
    monkeypatch.setattr("os.environ", {name: value})
    warnings = variable_warnings(commands.variables())
    assert [each.split()[-1] for each in warnings] == [f"LEASE_IDENTITY_{nearest}"] * bool(nearest)
    assert all(each.isprintable() for each in warnings)


def test_version():
    assert run_cli("--version").stdout == f"lease-identity {version('lease-identity')}\n"


@pytest.mark.parametrize(
    ("function", "settings", "others"),
    [
        (Identity, IdentitySettings, {"timeout"}),
        (install, OperatorSettings, {"registry", "takes_keys", "grace"}),
    ],
)
def test_each_keyword_reaches_its_setting_and_has_its_default(
    monkeypatch, function, settings, others
):
    parameters = inspect.signature(function).parameters
    defaults = {name: each.default for name, each in parameters.items() if name not in others}
    assert defaults.keys() == settings.declared.keys() - {"selector", "apiservers"}
    by_keywords, declared = settings(**defaults), settings()
    assert all(getattr(by_keywords, name) == getattr(declared, name) for name in defaults)

    def stop(_, **values):
        raise LookupError(values)

    monkeypatch.setattr(settings, "__init__", stop)
    with pytest.raises(LookupError) as raised:
        function(**{name: name for name in defaults})
    assert raised.value.args == ({name: name for name in defaults},)
