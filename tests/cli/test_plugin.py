"""The plugin and its completion, through the real kubectl."""

import shlex
import subprocess
import sysconfig

import pytest
import yaml

from lease_identity.cli.main import as_click_expects, cli
from tests.status.helpers import add_member
from tests.support.command import NO_PUBLIC_CAS, environment, run_cli
from tests.support.silent import silent_server


@pytest.fixture
def kubectl(control_plane, tmp_path):
    variables = {"PATH": sysconfig.get_path("scripts"), "KUBECONFIG": control_plane.kubeconfig}

    def run(*arguments):
        return subprocess.run(
            [control_plane.kubectl, *arguments],
            env=environment(tmp_path, NO_PUBLIC_CAS | variables),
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


def test_a_group_in_place_of_the_command_gets_the_right_command(kubectl):
    result = kubectl("lease-identity", "shop/web")
    assert (result.returncode, "'status shop/web'" in result.stderr) == (2, True)


def test_yaml_quotes_text_that_another_reader_takes_for_a_number(api, kubectl):
    texts = ["1e3", "123e456", "0o17", "089", "y"]
    add_member(api, "a", labels={f"k{number}": text for number, text in enumerate(texts)})
    printed = kubectl("lease-identity", "-n", api.namespace, "-o", "yaml").stdout
    assert [text for text in texts if f": '{text}'\n" in printed] == texts
    assert "  live: 1\n" in printed


def test_flags_may_come_before_the_command(api, kubectl):
    add_member(api, "a", group="status")

    wide = kubectl(
        "lease-identity", "-n", api.namespace, "status", "status", "-o=wide", "--no-headers"
    )
    document = kubectl("lease-identity", f"-n={api.namespace}", "--group", "status", "-o", "yaml")

    assert [line.split()[:3] for line in wide.stdout.splitlines()] == [["a", "node", "live"]]
    assert yaml.safe_load(document.stdout)["members"][0]["name"] == "a"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-Ao=wide", "status -Ao wide"),
        ("-l=a=b --watch=true --no-headers=false", "status -l a=b --watch"),
        ("-la=b", "status -la=b"),
        ("-n run", "status -n run"),
        ("-n shop hold --release=false --data -o=x", "hold -n shop --no-release --data -o=x"),
        ("-A stauts", "stauts -A"),
        ("-n", "status -n"),
        ("-n=a exec --key=k ls -n=b --stats=true", "exec -n a --key=k ls -n=b --stats=true"),
        ("--key exec exec -- ls -- -n=b", "exec --key exec -- ls -- -n=b"),
    ],
)
def test_words_as_kubectl_takes_them(typed, meant):
    assert as_click_expects(cli, typed.split(), "status") == meant.split()


def test_the_flags_for_the_login_choose_who_asks(api, kubectl, control_plane, tmp_path):
    account = api.create_account([])

    def asker(*flags):
        result = kubectl("lease-identity", "-n", api.namespace, *flags)
        assert account.token not in result.stderr
        return result.stderr.partition('User "')[2].partition('"')[0] or result.returncode

    assert asker("--as", "jo") == "jo"
    assert asker("--as=jo", "--as-group=a", "--as-group=system:masters") == 0
    assert asker("--token", account.token) == account.user

    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["users"].append({"name": "other", "user": {"token": account.token}})
    config["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:1"
    (path := tmp_path / "config").write_text(yaml.safe_dump(config))
    server = f"--server={control_plane.url}"
    assert asker(f"--kubeconfig={path}", server, "--user=other") == account.user

    (empty := tmp_path / "empty").touch()
    alone = (f"--kubeconfig={empty}", server, f"--token={account.token}")
    assert asker(*alone, f"--certificate-authority={control_plane.ca_file}") == account.user


def test_the_request_timeout_is_the_deadline(kubectl):
    with silent_server() as (_, server):
        result = kubectl("lease-identity", "-s", server, "--request-timeout=200ms")
    assert (result.returncode, result.stderr.endswith("no answer within 200ms\n")) == (3, True)


@pytest.mark.parametrize("name", [None, *cli.commands])
def test_each_help_has_examples_that_parse(name):
    examples = (
        (cli.commands[name] if name else cli).epilog.partition("Examples:")[2].splitlines()[1:]
    )
    assert examples
    for example in examples:
        command, *words = as_click_expects(cli, shlex.split(example, comments=True)[1:])
        assert name in (None, command)
        cli.commands[command].make_context(command, words)


def test_its_help_names_it_as_it_is_typed(kubectl):
    assert kubectl("lease-identity", "--help").stdout.startswith("Usage: kubectl lease-identity ")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        (["st"], ["status", ":4"]),
        (["-n", "shop", "status", "--no-h"], ["--no-headers", ":4"]),
        (["--api"], ["--apiservers", ":4"]),
        (["-o", ""], ["table", "wide", "json", "yaml", "name", ":4"]),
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
