"""`status`, printed once."""

import json
import os
import signal
import subprocess

import pytest

from tests.status.helpers import add_member, on_terminal, words
from tests.support.command import command_line, environment, run_cli
from tests.support.ports import free_port
from tests.support.records import plant_roster
from tests.support.silent import kubeconfig_for, silent_server
from tests.support.waiting import wait_for_value, wait_until

HEADER = ["NAME", "HOSTNAME", "STATE", "RENEWED", "EXPIRES"]


@pytest.fixture
def four_states(api):
    add_member(api, "d", "node-1", age=605, labels={"zone": "a"})
    add_member(api, "c", "node-2", age=3010)
    add_member(api, "b", "node-3", age=7205)
    api.create_lease("a", spec={})
    api.create_lease("outsider", group="other")


def test_the_table_has_each_state_and_ends_with_a_summary(four_states, cli):
    result = cli("status", expected=1)

    header, invalid, live, stale, expired, _ = words(result.stdout)
    assert header == HEADER
    assert invalid == ["a", "<none>", "invalid", "<none>", "<none>"]
    assert live == ["d", "node-1", "live", "10m", "49m"]
    assert stale[:4] == ["c", "node-2", "stale", "50m"]
    assert expired == ["b", "node-3", "expired", "120m", "-60m"]
    assert result.stdout.endswith("\n1 live, 1 stale, 1 expired, 1 invalid (expected 1)\n")
    assert (result.returncode, result.stderr) == (0, "")


def test_json_has_the_documented_shape_with_null_for_the_unknown(four_states, api, cli):
    result = cli("status", output="json", expected=3)

    document = json.loads(result.stdout)
    invalid, _, _, live = document.pop("members")
    assert document == {
        "namespace": api.namespace,
        "selector": "k8s.io/component=kube-apiserver",
        "expected": 3,
        "expectedMax": 3,
        "counts": {"live": 1, "stale": 1, "expired": 1, "invalid": 1},
        "missing": [],
        "requirements": {"atLeast": {}, "supports": {}},
    }
    always = {
        "labels": {},
        "namespace": api.namespace,
        "group": "kube-apiserver",
        "data": {},
        "draining": False,
        "takesKeys": False,
        "ended": False,
        "leaseTransitions": 0,
        "unmet": [],
    }
    unknown = dict.fromkeys(
        ["pod", "address", "version", "reason", "message", "acquireTime", "stats"]
    )
    assert live == always | unknown | {
        "name": "d",
        "hostname": "node-1",
        "holder": "d",
        "state": "live",
        "ageSeconds": pytest.approx(635, abs=32),
        "renewTime": api.get_lease("d")["spec"]["renewTime"],
        "leaseDurationSeconds": 3600,
        "labels": {"zone": "a"},
    }
    assert invalid == dict.fromkeys(live) | always | {"name": "a", "state": "invalid"}
    assert result.returncode == 1


def test_names_follow_the_selector_and_more_than_expected_is_status_1(four_states, cli):
    result = cli("status", output="name", selector="zone=a", expected=0)

    assert (result.stdout, result.stderr, result.returncode) == ("d\n", "", 1)


def test_wide_shows_the_clock_of_a_holder_that_is_behind(api, cli):
    created = add_member(api, "a", holder="me", labels={"zone": "a", "app": "b"})["metadata"]
    # Only a renewal in a later second than the creation shows the holder's clock.
    wait_until(
        lambda: api.renew_lease("a", age=1830)["metadata"]["managedFields"],
        satisfies=lambda entries: max(e["time"] for e in entries) > created["creationTimestamp"],
    )

    header, row, _ = words(cli("status", output="wide").stdout)

    assert header[:9] == [*HEADER, "DURATION", "CLOCK", "HOLDER", "LABELS"]
    assert (header[9:], row[9:]) == (["ADDRESS", "JOINED", "RESTARTS"], ["<none>", "<none>", "0"])
    assert [row[2], *row[5:9]] == ["live", "1h", "-30m", "me", "app=b,zone=a"]


def test_text_from_a_lease_stays_one_cell(api, cli):
    add_member(api, "a", "\x1b[2J\nforged  live\u202e", holder="\x07" + "h" * 100_000)
    add_member(api, "b", "x" * 5000)
    add_member(api, "c", "東京e\u0301")

    result = cli("status", output="wide", env={"PYTHONIOENCODING": "utf-8"})

    header, control, long, wide, _ = result.stdout.splitlines()
    assert all(line.isprintable() and len(line) < 330 for line in (control, long, wide))
    assert [(len(row), row[2]) for row in words(result.stdout)[1:4]] == [(12, "live")] * 3
    assert control.split()[1] == r"\x1b[2J\nforged\x20\x20live\u202e"
    column = header.index("STATE")
    # Two characters take two cells each, and the accent takes none.
    assert [line.rindex(" live") + 1 for line in (control, long, wide)] == [column] * 2 + [
        column - 1
    ]


def test_an_ascii_locale_escapes_other_characters(api, cli):
    add_member(api, "a", "東京")

    result = cli("status", env={"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0})

    header, row, _ = result.stdout.splitlines()
    assert row.split()[1] == r"\u6771\u4eac"
    assert row.index("live") == header.index("STATE")


@pytest.mark.parametrize("watch", [None, True])
def test_a_closed_pipe_ends_it_quietly(watch, api, control_plane, tmp_path):
    add_member(api, "a")
    flags = {"kubeconfig": control_plane.kubeconfig, "namespace": api.namespace, "watch": watch}
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as stdout:
        result = subprocess.run(
            command_line(["status"], flags),
            env=environment(tmp_path),
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=60,
        )

    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, b"")


@pytest.mark.parametrize(("no_color", "coloured"), [(None, True), ("1", False)])
def test_a_terminal_gets_colour_and_rows_that_fit(no_color, coloured, api, control_plane, tmp_path):
    add_member(api, name := "a" * 56 + "-end", "[red]node")
    flags = {"kubeconfig": control_plane.kubeconfig, "namespace": api.namespace}

    with on_terminal(tmp_path, "status", size=(24, 80), env={"NO_COLOR": no_color}, **flags) as tty:
        assert tty.wait_exit() == 0
        assert ("\x1b" in tty.raw) is coloured
        assert max(map(len, tty.text.splitlines())) <= 80
        assert words(tty.text)[1] == [name, "[red]node", "live"]


def test_it_loads_neither_kopf_nor_rich_and_only_lists(api, cli):
    add_member(api, "a")
    account = api.create_account(["list"])

    result = cli("status", kubeconfig=account.kubeconfig, env={"PYTHONPROFILEIMPORTTIME": 1})

    loaded = {line.split()[-1].partition(".")[0] for line in result.stderr.splitlines()}
    assert "aiohttp" in loaded
    assert not loaded & {"kopf", "kubernetes", "rich", "grpc"}
    requests = [("list", "leases"), ("list", "leases"), ("list", "pods")]  # With the requirements.
    wait_for_value(
        lambda: sorted((e.verb, e.resource) for e in api.audit(user=account.user)), requests
    )


def test_a_missing_namespace_is_named_and_stdout_stays_json(cli):
    result = cli("status", namespace="missing", output="json")

    assert result.stderr.startswith("there is no namespace missing; choose one with --namespace")
    assert json.loads(result.stdout)["members"] == []
    assert result.returncode == 0


def test_a_namespace_is_reported_as_empty_only_with_permission_to_get_it(api, cli):
    reader = api.create_account(["list"])

    assert cli("status").stderr.split(";")[0].strip().endswith("has no Leases")
    assert cli("status", kubeconfig=reader.kubeconfig).stderr.endswith("or does not exist\n")


def test_leases_without_the_label_are_pointed_to_and_can_be_shown(api, cli):
    api.create_lease("a", group="checkout")
    api.create_lease("b", group=None)
    plant_roster(api, "checkout")

    result = cli("status", output="name")

    assert result.stdout == ""
    assert "none labelled k8s.io/component=kube-apiserver" in result.stderr
    assert "--group (checkout), or see them all with status --selector ''" in result.stderr
    assert "use status -A" in result.stderr
    assert cli("status", output="name", selector="").stdout == "a\nb\n"


def test_a_selector_that_leaves_the_group_keeps_its_result_and_warns(api, cli):
    for group in "ab":
        add_member(api, group, group=group, labels={"version": "1"})

    result = cli("status", group="a", selector="version=1", output="name")

    assert (result.stdout, result.returncode) == ("a\nb\n", 0)
    advice = result.stderr.partition("other groups (b); for only a, use --selector ")[2]
    narrowed = cli("status", group="a", selector=advice.strip("'\n"), output="name")
    assert (narrowed.stdout, narrowed.stderr) == ("a\n", "")


def test_no_permission_to_list_is_status_3(api, cli):
    result = cli("status", kubeconfig=api.create_account([]).kubeconfig, expected=0)

    [line] = result.stderr.splitlines()
    assert "the verb 'list' on leases is not granted" in line
    assert (result.returncode, result.stdout) == (3, "")


@pytest.mark.parametrize("watch", [None, True])
def test_an_unreachable_api_is_one_line_and_status_3(watch, tmp_path):
    server = f"127.0.0.1:{free_port()}"

    result = run_cli(
        "status", kubeconfig=kubeconfig_for(tmp_path, f"https://{server}"), watch=watch
    )

    assert (
        result.stderr == f"error: cannot list the Leases at https://{server}: connection refused\n"
    )
    assert (result.returncode, result.stdout) == (3, "")


def test_a_stuck_name_lookup_times_out(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import socket, threading\nsocket.getaddrinfo = lambda *_, **__: threading.Event().wait()"
    )
    kubeconfig = kubeconfig_for(tmp_path, f"https://localhost:{free_port()}")

    result = run_cli("status", kubeconfig=kubeconfig, env={"PYTHONPATH": tmp_path})

    [line] = result.stderr.splitlines()
    assert line.endswith("no answer within 5s")
    assert result.returncode == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_status_does_not_exit_0(number, start, tmp_path):
    with silent_server() as (server, address):
        status = start("status", kubeconfig=kubeconfig_for(tmp_path, f"https://{address}"))
        with server.accept()[0]:
            status.send_signal(number)
            assert (status.wait_exit(), status.output, status.log) == (130, "", "")


@pytest.mark.parametrize(
    ("arguments", "env", "said"),
    [
        (
            ["-o", "xml"],
            {},
            "--output: 'xml' is not one of 'table', 'wide', 'json', 'yaml', 'name'",
        ),
        (["--expected", "-1"], {}, "--expected: '-1' is not valid; use a whole number, 0 or more"),
        ([], {"LEASE_IDENTITY_EXPECTED": "x"}, "--expected (LEASE_IDENTITY_EXPECTED): 'x' is not"),
        (["-l", "a=b="], {}, "--selector: 'a=b=' is not a valid label selector; example:"),
        (["--apiservers", "-n", "mine"], {}, "--namespace: the apiservers' Leases are in"),
        (["--wach"], {}, "--watch"),
        (["--state", "live,dead"], {}, "--state: 'dead' is not a valid state; use live, stale"),
        (["web", "--group", "mail"], {}, "--group: it differs from the argument 'web'"),
        (["Web"], {}, "GROUP: 'Web' is not a valid group name"),
        (["-A", "-l", "a=b"], {}, "--selector: this selects one group"),
        (["--all-groups", "--group", "web"], {}, "--group: this selects one group"),
        (["--apiservers", "--expected", "auto"], {}, "--expected: the apiservers have no workload"),
        (["--request-timeout", "soon"], {}, "--request-timeout: 'soon' is not a valid duration"),
        (["--token", ""], {}, "--token: use one line of text that is not empty"),
        (["--token", "t", "--server", "http://127.0.0.1:1"], {}, "--token: it is not sent without"),
        (["--server", "127.0.0.1:1", "--as-group", "g"], {}, "--as-group: this needs a user"),
        (["--server", "127.0.0.1:1", "--user", "u"], {}, '--user: the kubeconfig has no user "u"'),
    ],
)
def test_a_wrong_flag_is_one_line_and_status_2(arguments, env, said):
    result = run_cli("status", *arguments, env=env)

    [line] = result.stderr.splitlines()
    assert said in line
    assert (result.returncode, result.stdout) == (2, "")
