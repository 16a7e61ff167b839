"""`lease-identity inject`, on manifests as people write them."""

import difflib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lease_identity.cli.hold import hold
from lease_identity.hold.settings import HolderSettings
from lease_identity.inject.manifests import inject_text, joined
from lease_identity.inject.objects import Injector
from lease_identity.inject.rules import Refusal
from lease_identity.inject.settings import InjectSettings
from tests.inject.pods import IMAGE, INJECTED, KINDS, injected, pod, sidecar_of, workload
from tests.monitoring import sources
from tests.support.command import command_line, environment
from tests.support.manifests import HELM_MAJORS, MANIFESTS, helm_program

SERVICE = """\
# Odd   spacing stays.
kind:    Service
metadata: {name: web,   labels: {lease-identity/inject: "true"}}
"""
DEPLOYMENT = """\
--- # The café.
# Source: web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web  # Not "www".
spec:
  template:
    metadata:
      creationTimestamp: null
      labels: {lease-identity/group: checkout, lease-identity/inject: 'true'}
      annotations:
        lease-identity/args: --hostname on --label 1:30
        note: |
          A block
          --- of text.

    spec:
      hostNetwork: no
      volumes:
      - name: keys
        secret: {secretName: keys, defaultMode: 0400}
      containers:
      # The server.
      - name: web
        image: "shop/web:2.1"
        args: [a very long line that no writer should fold, because that would make the diff larger]
"""
INDENTED = yaml.safe_dump(workload("Job"), indent=4).replace("-   ", "  - ")


def inject(text, image=IMAGE):
    return inject_text(text, Injector(InjectSettings(image=image)))


def load(text):
    return [each for each in yaml.safe_load_all(text) if each]


def diff(before, after):
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0)
    return [line for line in [*lines][2:] if line[0] != "@"]


@pytest.mark.parametrize("text", [SERVICE + DEPLOYMENT + "...\n# End\n---\n", INDENTED])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_it_only_adds_lines_and_only_once(text, newline):
    result = inject(text := text.replace("\n", newline))
    assert {line[0] for line in diff(text, result)} == {"+"}
    assert result == newline.join(result.splitlines()) + newline
    assert load(result) == [*map(injected, load(text))] != load(text)
    assert inject(result) == result


def test_an_upgrade_changes_only_what_is_new():
    before = inject(DEPLOYMENT).replace("Always\n", "Always  # Native.\n")
    after = inject(before.replace("web:2.1", "web:3"), "new:10")
    assert [line[0] + line[1:].strip() for line in diff(before, after)] == [
        *('-image: "shop/web:2.1"', '+image: "shop/web:3"'),
        *(f"-image: {IMAGE}", "+image: new:10"),
        *("-- --data=version=2.1", "+- --data=version=3"),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_every_workload(kind):
    [result] = load(inject(yaml.safe_dump(workload(kind))))
    template = result["spec"].get("jobTemplate", result)["spec"]["template"]
    assert sidecar_of(template) == sidecar_of(injected(pod()))


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_stays_json(indent):
    def stream(one):
        documents = [{"kind": "List", "items": [{"kind": "Secret"}, one]}, {"a": "é"}, one]
        return "\n".join(json.dumps(each, indent=indent, ensure_ascii=False) for each in documents)

    assert inject(stream(pod())) == stream(injected(pod()))


def test_the_items_of_a_list_from_the_api_have_no_kind():
    item = {key: pod()[key] for key in ("metadata", "spec")}
    result = json.loads(
        inject(json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [item]}))
    )
    assert sidecar_of(result["items"][0])


@pytest.mark.parametrize("second", ["*spec", "{<<: *spec}", "{containers: *c, volumes: *v}"])
def test_what_anchors_share_is_not_changed_for_others(second):
    def item(group, wish, spec):
        labels = f"{{lease-identity/group: {group}, lease-identity/inject: '{wish}'}}"
        return f"- apiVersion: v1\n  kind: Pod\n  metadata: {{labels: {labels}}}\n  spec: {spec}\n"

    first = "&spec\n    containers: &c [{name: web}]\n    volumes: &v\n    - name: a  # Kept."
    text = "kind: List\nitems:\n" + item("a", "true", first)
    text += item("b", "true", second) + item("c", "false", second)
    result = inject(text)
    expected = [injected(json.loads(json.dumps(each))) for each in load(text)[0]["items"]]
    assert load(result)[0]["items"] == expected
    assert "# Kept." in result


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("'true'", "true", "Deployment/web: the value of lease-identity/inject must be text"),
        ("args: --hostname on --label 1:30", "version: 2.10", "version must be text"),
        ("  name: web  ", "  name: web\n  name: secret  ", "line 10: this key is there twice"),
        ("kind: Deployment", "kind: [secret", r"line \d+: expected ','"),
        ("      - name: web", "      - nam: web", "not a valid pod: 'name' is missing"),
        ("      containers:", "      containers: 5\n      x:", "not a valid pod"),
    ],
)
def test_bad_input_is_named_and_not_quoted(old, new, error):
    with pytest.raises(Refusal, match=error) as refusal:
        inject(SERVICE + DEPLOYMENT.replace(old, new))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("name", INJECTED)
@pytest.mark.parametrize("ip", ["10.0.0.5", "fd00::5"])
def test_hold_accepts_the_arguments(name, ip):
    def as_the_kubelet_expands(arg):
        return "$".join(part.replace("$(POD_IP)", ip) for part in arg.split("$$"))

    _, *args = map(as_the_kubelet_expands, sidecar_of(injected(INJECTED[name][0]))["args"])
    settings = HolderSettings.where_set(**hold.make_context("hold", [*args, "--pod=a"]).params)
    if name == "headers":
        assert settings.probe_target.host == ip
        assert settings.probe_target.headers == {"Host": "shop.example", "X-Cost": "$(POD_IP) $5"}


def test_several_files_make_one_stream():
    documents = json.dumps(pod()) * 2
    assert load(joined([documents, SERVICE.rstrip(), DEPLOYMENT])) == [
        *(pod(), pod(), *load(SERVICE + DEPLOYMENT))
    ]
    assert joined([documents, documents]) == f"{documents}\n" * 2


@pytest.fixture
def run(tmp_path):
    def run(*arguments, stdin="", image=IMAGE):
        command = command_line(["inject", *arguments], {"image": image})
        env = environment(tmp_path, {"PYTHONIOENCODING": "ascii"})
        result = subprocess.run(command, input=stdin.encode(), capture_output=True, env=env)
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return run


def test_a_pipe(run):
    rollout = workload("Deployment") | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    text = yaml.safe_dump(rollout) + DEPLOYMENT
    warning = "warning: Rollout/web is not a built-in workload, so it got no sidecar\n"
    assert run(stdin=text) == (0, inject(text), warning)
    assert run(stdin=SERVICE)[2] == 'warning: no pod has the label lease-identity/inject: "true"\n'

    status, output, _ = run("--limits=cpu=1", "--arg=--stats", stdin=json.dumps(pod()))
    sidecar = sidecar_of(json.loads(output))
    assert sidecar["resources"]["limits"] == {"cpu": "1", "memory": "128Mi"}
    assert (status, sidecar["args"][-1]) == (0, "--stats")


def test_files_change_all_or_not_at_all(run, tmp_path):
    good, bad, link = (tmp_path / name for name in ("good.yaml", "bad.yaml", "link.yaml"))
    good.write_text(DEPLOYMENT, encoding="utf-16")  # As `>` saves it in PowerShell 5.
    good.chmod(0o640)
    link.symlink_to(good)
    bad.write_text(DEPLOYMENT.replace("checkout", "Checkout"))

    status, output, error = run("-i", link, bad)
    assert (status, output, good.read_text("utf-16")) == (1, "", DEPLOYMENT)
    assert error.startswith(f"error: {bad}: Deployment/web: the pod needs the label")

    assert run("-i", link) == (0, "", "")
    assert good.read_text("utf-16") == inject(DEPLOYMENT)
    assert (good.stat().st_mode & 0o777, len([*tmp_path.iterdir()])) == (0o640, 3)


@pytest.mark.parametrize(
    ("arguments", "image", "error"),
    [
        ([], None, "--image: it is missing"),
        (["-i"], IMAGE, "--in-place: stdin cannot be changed"),
        (["--arg=--group=a"], IMAGE, "--arg: the injection sets --group itself"),
        (["--requests=memory=48MB"], IMAGE, "--requests: 'memory=48MB' is not valid"),
    ],
)
def test_a_wrong_flag(run, arguments, image, error):
    status, _, message = run(*arguments, image=image)
    assert (status, message[: len(error) + 7]) == (2, f"error: {error}")


@pytest.mark.parametrize("major", HELM_MAJORS)
def test_the_documented_post_renderer(major, tmp_path):
    (tmp_path / "manifests").symlink_to(MANIFESTS)
    (chart := tmp_path / "checkout/templates").mkdir(parents=True)
    (chart.parent / "Chart.yaml").write_text("{apiVersion: v2, name: checkout, version: 1.0.0}")
    (chart / "web.yaml").write_text(DEPLOYMENT.partition("\n")[2])
    blocks = sources.code_blocks(sources.ROOT / "docs/injection.md", "sh")
    [script] = (b for b in blocks if "--post-renderer" in b and ("plugin" in b) == (major == 4))
    path = [helm_program(major).parent, Path(sys.executable).parent, os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, path)), "LEASE_IDENTITY_IMAGE": IMAGE}
    variables["HELM_DATA_HOME"] = tmp_path / "helm"

    command = ["sh", "-ec", script.replace("upgrade --install", "template")]
    env = environment(tmp_path, variables)
    output = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert load(output[output.index("---") :]) == load(inject(DEPLOYMENT))
