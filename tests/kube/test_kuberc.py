"""kuberc's credentialPluginPolicy. The local kubectl is too old for it, so nothing is compared."""

import os
import shutil

import pytest

from lease_identity import SettingError
from lease_identity.kube.errors import ApiError

HEAD = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
DENY = "credentialPluginPolicy: DenyAll\n"
ALLOW = "credentialPluginPolicy: AllowAll\n"
LIST = HEAD + "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: "
FUTURE, ALPHA = HEAD.replace("v1beta1", "v9"), HEAD.replace("beta", "alpha")
ALIAS = "aliases: [{name: policy, command: get, prependArgs: [netpol, deny-all]}]\n"


@pytest.fixture
def kuberc(tmp_path, monkeypatch):
    """Writes the default kuberc. FOLDER stands for the plugin's folder, which is in PATH."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    file = tmp_path / "home" / ".kube" / "kuberc"
    file.parent.mkdir(parents=True)

    def kuberc(text, encoding="utf-8"):
        file.write_text(text.replace("FOLDER", str(tmp_path)), encoding)
        return file

    return kuberc


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("", "plugin"),
        (HEAD + ALLOW, "plugin"),
        (HEAD + ALIAS + f"# {DENY}", "plugin"),
        (ALPHA + ALIAS, "plugin"),
        (HEAD + "aliases: &loop [*loop]", "plugin"),
        (FUTURE + ALLOW, "plugin"),
        (f"{HEAD}{ALLOW}---\n{HEAD}{DENY}", "plugin"),
        (LIST + "[{name: other}, {name: plugin}]", "plugin"),
        (LIST + "[{command: plugin, name: plugin}]", "./plugin"),
        (LIST + "[{command: FOLDER/plugin}]", "plugin"),
        (LIST + "[{command: FOLDER/plugin}]", "./plugin"),
    ],
)
def test_allowed(text, command, kuberc, plugin, connect):
    kuberc(text)
    assert connect(plugin.kubeconfig(command=command)).user() == "alice"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + DENY, "plugin plugin is not allowed, because .* DenyAll"),
        (f"---\n{FUTURE}{ALLOW}---\n{HEAD}{DENY}---\n{HEAD}{ALLOW}", "is not allowed"),
        (LIST + "[{command: other}]", "add /.*/plugin to credentialPluginAllowlist"),
        (LIST + "[{command: /elsewhere/plugin}]", "is not allowed"),
        (LIST + "[{command: 'FOLDER/*'}]", "is not allowed"),
        # kubectl refuses these too.
        (HEAD + DENY.replace("DenyAll", "denyall"), "must be AllowAll, DenyAll or Allowlist"),
        (HEAD + "credentialPluginAllowlist: [{command: plugin}]", "needs `credentialPluginPolicy"),
        (LIST, "missing or empty"),
        (LIST + "[]", "missing or empty"),
        (LIST + "[{command: plugin}, {}]", "is empty"),
        (LIST + "[{comand: plugin}]", "has no command"),
        (LIST + "[{command: ./plugin}]", "write it as plugin"),
        # kubectl warns about these, and runs the plugin.
        (LIST + "[plugin]", "must be a mapping"),
        (LIST + "[{command: plugin, name: other}]", "both command and name"),
        (HEAD + DENY.replace(": ", ":") + ALIAS, "not valid YAML at line 3"),
        (DENY.replace(": ", ":"), "not a kuberc"),
        (DENY, "would be ignored; it needs exactly `apiVersion"),
        (ALPHA + DENY, "it needs exactly `apiVersion: kubectl.config.k8s.io/v1beta1`"),
        (FUTURE + DENY, "it needs exactly `apiVersion"),
        (HEAD.replace("Pref", "pref") + DENY, "it needs exactly `kind: Preference`"),
        (f"{HEAD}---\n{HEAD}{DENY}", "move it to the first document"),
        (f"{HEAD}defaults:\n- command: get\n  {DENY}", "move it to the top level"),
        (HEAD + DENY.replace("credential", "credentials"), "credentialsPluginPolicy .* keys are"),
    ],
)
def test_refused_at_the_start(text, message, kuberc, plugin, connect):
    file = kuberc(text)
    with pytest.raises(SettingError, match=message) as caught:
        connect(plugin.kubeconfig(command="plugin"))
    assert str(file) in str(caught.value)
    assert plugin.runs == 0


def test_the_command_says_so_in_one_line(kuberc, plugin, cli):
    file = kuberc(HEAD + DENY, "utf-16")
    result = cli("status", kubeconfig=plugin.kubeconfig(), env={"KUBERC": file})
    [line] = result.stderr.splitlines()
    assert (result.returncode, line.endswith("DenyAll"), plugin.runs) == (2, True, 0)


@pytest.mark.parametrize(
    ("name", "value"), [("KUBERC", "off"), ("KUBECTL_KUBERC", "False"), ("KUBERC", os.devnull)]
)
def test_the_variables_outrank_the_default_file(name, value, kuberc, plugin, connect, monkeypatch):
    kuberc(HEAD + DENY)
    monkeypatch.setenv(name, value)
    assert connect(plugin.kubeconfig()).user() == "alice"


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "no such file"), ("config", "not a kuberc"), (".", "cannot read")],
)
def test_a_named_file_must_be_a_kuberc(name, message, plugin, connect, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBERC", str(tmp_path / name))
    with pytest.raises(SettingError, match=message):
        connect(plugin.kubeconfig())


def test_a_user_without_a_plugin_does_not_need_a_valid_kuberc(kuberc, write, connect):
    kuberc("[")
    assert connect(write()).user() == "alice"


def test_only_the_listed_file_runs_and_not_one_of_the_same_name(kuberc, plugin, connect, tmp_path):
    kuberc(LIST + "[{command: plugin}]")
    other = tmp_path / "other"
    other.mkdir()
    path = plugin.kubeconfig(command="plugin", env=[{"name": "PATH", "value": f"{other}:/bin"}])
    shutil.copy(tmp_path / "plugin", other)
    assert connect(path).user() == "alice"
    with pytest.raises(SettingError, match="is not allowed"):
        connect(plugin.kubeconfig(command="other/plugin", env=[]))
    path = plugin.kubeconfig(command="plugin", env=[{"name": "PATH", "value": f"{other}:/bin"}])
    (tmp_path / "plugin").unlink()
    with pytest.raises(ApiError, match="not in PATH"):
        connect(path).user()
    assert not (other / "runs").exists()


def test_each_run_is_checked(kuberc, plugin, connect, tmp_path, monkeypatch):
    kuberc(LIST + "[{command: FOLDER/plugin}]")
    client = connect(plugin.kubeconfig(command="plugin"))
    (tmp_path / "first").mkdir()
    shutil.copy(tmp_path / "plugin", tmp_path / "first")
    monkeypatch.setenv("PATH", str(tmp_path / "first"), prepend=os.pathsep)
    with pytest.raises(ApiError, match="is not allowed"):
        client.user()
